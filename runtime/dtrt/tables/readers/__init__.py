"""One reader for each thing that users give: a log, pairs, lists of ids, new edges, and features."""
