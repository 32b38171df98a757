"""The layout of `--help`: each command's examples, and the panel in which each flag stands."""

# By command. An example is a comment that says what it does, and then the line to type.
EXAMPLES = {
    "run": {
        "Try a small example, with no download": "qbench run",
        "Train and score DQN on AG News": "qbench run --method dqn-z-nn --dataset agnews",
        "Compare three methods on your own labelled file": (
            "qbench run --method cc,pacc,emq --dataset labelled.csv --seeds 3"
        ),
    },
    "sweep": {
        "See how DQN's error depends on the size of its tuplets": "qbench sweep tuplet-size",
        "The same, on a smaller scale": "qbench sweep tuplet-size --preset quick",
    },
    "report": {
        "Rank the methods that you have run": "qbench report",
        "Set them beside the published results, on a web page": (
            "qbench report --against published --output leaderboard.html"
        ),
    },
    "list": {"Show the names that --method takes": "qbench list methods"},
    "score": {
        "Score estimates for samples of 250 documents": (
            "qbench score truth.txt submission.txt --sample-size 250"
        ),
    },
    "estimate": {
        "Estimate each month's shares from a partly labelled file": (
            "qbench estimate tickets.csv --by date:month"
        ),
    },
    "fit": {
        "Learn from a file with a column of labels": "qbench fit labelled.csv --model my.qbench",
        "Correct the answers of a classifier that you already have": (
            "qbench fit labelled.csv --prediction-column llm --model my.qbench"
        ),
    },
    "predict": {
        "Estimate the shares of a whole file": "qbench predict my.qbench new.csv",
        "Estimate each month's, and write them as a web page": (
            "qbench predict my.qbench new.csv --by date:month --output shares.html"
        ),
    },
    "pick": {
        "Choose 100 rows to label": "qbench pick my.qbench new.csv --count 100 --output picks.xlsx",
        "Once they are labelled, correct the shares with them": (
            "qbench predict my.qbench new.csv --audit picks.xlsx"
        ),
    },
    "inspect": {"Show a model's details": "qbench inspect my.qbench"},
}

COMMAND_PANELS = {
    "Compare methods": ["run", "sweep", "report", "list", "score"],
    "Estimate shares in your own files": ["estimate", "fit", "predict", "pick", "inspect"],
}

# A panel's title, and its flags in their order. A command shows the panels that it has flags for.
_COLUMNS = {
    "Columns of your files": (
        "--label-column --text-column --image-column --features --ignore --id-column "
        "--group-column --ordered --label-separator --keep-copies --encoding --day-first"
    ),
    "If you already have a classifier": "--score-columns --prediction-column",
}
_SETTINGS = "--preset --set --tune --tune-for"
_BENCHMARK = {
    "What to compare": "--values --method --dataset --encoder --config --plugin",
    "Test samples": "--protocol --sample-size --repeats --replace --folds --seeds --seed",
    "Training data": "--train-size --label-noise --hide-class --bag-size --bags",
    "Settings of the methods": _SETTINGS,
    "Intervals": "--intervals --uncertainty",
    "Running": "--out --dry-run --force --jobs --device --cluster",
} | _COLUMNS
_SHARES = {
    "What to estimate": "--by --merge --weight-column --level --every-row",
    "Rows labelled by hand": "--audit --chosen-by --separate",
    "Changes between groups": "--changes --trend --census",
    "Output": "--output --format --plot --labels --strict",
}
_TRAINING = _COLUMNS | {
    "If few rows have a label, or none": "--class --bag-column --shares",
    "Method and settings": f"--method --encoder --seed {_SETTINGS}",
}
_MOVED_ENCODER = {"Model": "--encoder-folder"}
FLAG_PANELS = {
    "run": _BENCHMARK,
    "sweep": _BENCHMARK,
    "report": {
        "What to show": "--metric --method --dataset --against --details",
        "Output": "--output --format --plots --plot-format",
    },
    "estimate": _SHARES | _TRAINING,
    "fit": {"Output": "--model"} | _TRAINING,
    "predict": _SHARES | _COLUMNS | _MOVED_ENCODER,
    "pick": {
        "Which rows to pick": "--count --total --by --focus --audit --seed",
        "Output": "--output",
    }
    | _COLUMNS
    | _MOVED_ENCODER,
}
