"""A job on its way from checked keys to a trained net."""
