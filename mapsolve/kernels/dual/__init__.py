"""The dual of the local relaxation: its layout, its updates and its bound."""
