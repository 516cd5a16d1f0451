"""Where rows come from: the catalog, downloads, and files in folders and archives."""
