"""Speed comparisons with peers, the published suites, and the code that puts both in the docs."""
