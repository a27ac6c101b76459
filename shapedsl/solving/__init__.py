"""One solve of a model whose smoothness is selected: the search, its proof and its repair."""
