from benchmarks.figures import pages, plots

for path, text in pages().items():
    path.write_text(text, "utf-8")
for path, png in plots().items():
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(png)
