"""File input and output: users' tables (`records`), other tools' models (`formats`), and owtjax's files (`store`)."""
