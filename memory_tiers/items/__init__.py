"""Items: the one kind of row that recall and archival memory share."""
