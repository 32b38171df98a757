"""Documents to arrays: tokens, TF-IDF, sentence embeddings and scaled numbers."""
