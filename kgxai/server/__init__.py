"""`kgxai serve`: the JSON API and its page. It needs the extra `serve`."""
