"""From a file, a folder or a DataFrame to a `Table` of cells. Nothing here knows what the columns mean."""
