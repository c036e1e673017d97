import pandas as pd

from owtjax.io.store.csv_tables import write_csv


def test_write_csv_escapes_formulas(tmp_path):
    write_csv(pd.DataFrame({"=A1": ["=1+1", "@x", "-1.5", "plain"], "x": [-1.0, 2, 3, 4]}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == "'=A1,x\n'=1+1,-1.0\n'@x,2.0\n-1.5,3.0\nplain,4.0\n"
