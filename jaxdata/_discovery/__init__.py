"""From a list of files to a plan: splits, labels and class names. It writes nothing."""
