"""One function a command: paths or DataFrames in, DataFrames out. They print only progress."""
