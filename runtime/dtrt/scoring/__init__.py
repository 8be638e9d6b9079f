"""Ask a model something: scores, recommendations and explanations, in bounded memory."""
