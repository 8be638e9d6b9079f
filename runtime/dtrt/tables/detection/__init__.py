"""Work out what the user did not say: which row is the header, and which columns are which."""
