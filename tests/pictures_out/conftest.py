from support.in_folder import folder, singa  # noqa: F401
