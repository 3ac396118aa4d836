"""The files that `perfgate init` writes into a repository.

`copies/` holds links to this project's own workflows and action, which a wheel turns into files.
"""
