"""The codes of errors about spaces."""

TOO_LARGE = "E511"
BEYOND_REACH = "E512"
TOO_ROUGH = "E216"
