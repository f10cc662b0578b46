def autoload() -> None:
    pass
