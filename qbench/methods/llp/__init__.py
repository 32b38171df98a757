"""Learning from label proportions: these methods never see a document's label."""
