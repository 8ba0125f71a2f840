"""The public surface, as facts. Each has a key, which must stay, and a value, which must not change."""

Facts = dict[str, str]
