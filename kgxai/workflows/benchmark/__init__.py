"""`kgxai benchmark`: how fast the searches and the models run on this machine."""
