"""Factors with structure, one module per kind. `kind.py` says what each must offer."""
