import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from eval_pipeline import Case, InputError, load_suite
from eval_pipeline.suites.cases import load_cases

SQL = 'SELECT a, b; -- "x"\nFROM t'
WANTED = [
    Case(id="007", question="Which cafés, by size?", gold_sql=SQL, tags=("join", "easy"), expected="no"),
    Case(id="1.10", question="How many?", expected="1.10", metadata={"note": "kept"}),
]
RECORDS = [case.model_dump(mode="json", exclude_defaults=True) for case in WANTED]
CSV = (
    "id,question,gold_sql,tags,expected,note\n"
    '007,"Which cafés, by size?","SELECT a, b; -- ""x""\nFROM t","join, easy",no,\n'
    "1.10,How many?,,,1.10,kept\n"
)
SEMICOLONS = (
    "Gold for sales;;\n\nID;Question;Gold SQL;Tags;Expected;note\n"
    '007;Which cafés, by size?;"SELECT a, b; -- ""x""\nFROM t";'
    "join, easy;no;\n;;;;;\n1.10;How many?;;;1.10;kept;\n"
)
YAML = f"""\
- id: 007
  question: Which cafés, by size?
  gold_sql: {json.dumps(SQL)}
  tags: [join, easy]
  expected: no
- {{id: 1.10, question: "How many?", expected: 1.10, note: kept, gold_sql: }}
"""


def read(project, name, content=None, **source):
    if content is not None:
        (project.folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    project.suite(dataset={"path": name, **source}, engines={"a": {"type": "recorded"}})
    return load_cases(load_suite(project.path))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("c.jsonl", "\r\n\r\n".join(map(json.dumps, RECORDS))),
        ("c.json", json.dumps(RECORDS).replace('"1.10"', "1.10")),
        ("c.json", json.dumps({"version": 2, "cases": RECORDS}, ensure_ascii=False).encode("utf-8-sig")),
        ("c.json", "\n".join(map(json.dumps, RECORDS))),
        ("c.jsonl", json.dumps(RECORDS, indent=2)),
        ("c.yaml", YAML),
        ("c.csv", CSV),
        ("C.CSV", CSV.encode("cp1252")),
        ("c.csv", CSV.encode("utf-16")),
        ("c.csv", SEMICOLONS),
    ],
    ids=lambda value: value if len(value) < 9 else "",
)
def test_every_way_to_save_cases_reads_the_same(project, name, content):
    assert read(project, name, content) == WANTED


def test_a_workbook_reads_as_it_shows(project):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Gold")
    for row in (["Sales"], [], ["ID", "Question", "Gold SQL", "Tags", "Expected", "note"]):
        sheet.append(row)
    sheet.append([7, WANTED[0].question, SQL, "join, easy", "no"])
    sheet.append([1.1, "How many?", None, None, 1.1, "kept"])
    sheet["A4"].number_format, sheet["A5"].number_format, sheet["E5"].number_format = "000", "0.00", "0.00"
    book.save(project.folder / "c.xlsx")
    assert read(project, "c.xlsx") == WANTED


def test_parquet(project):
    columns = {key: [it.get(key) for it in RECORDS] for key in ("id", "question", "gold_sql", "tags", "expected")}
    pq.write_table(pa.table(columns | {"note": [None, "kept"]}), project.folder / "c.parquet")
    assert read(project, "c.parquet") == WANTED


def test_spiders_and_birds_own_files_load_as_they_are(project):
    spider = [{"db_id": "pets", "query": "SELECT 1", "question": "One?", "sql": {"from": {}}, "query_toks": ["SELECT"]}]
    (case,) = read(project, "dev.json", json.dumps(spider))
    assert (case.id, case.database, case.gold_sql, case.inputs) == ("0", "pets", "SELECT 1", {})

    bird = [
        {
            "question_id": 12,
            "db_id": "pets",
            "question": "One?",
            "evidence": "A hint",
            "SQL": "SELECT 1",
            "difficulty": "simple",
        }
    ]
    wanted = Case(
        id="12", question="One?", gold_sql="SELECT 1", database="pets", tags=("simple",), inputs={"evidence": "A hint"}
    )
    assert read(project, "dev.json", json.dumps(bird)) == [wanted]


def test_a_field_mapping(project):
    fields = {"id": "Key", "question": "Ask", "gold_sql": "Query", "inputs.hint": "Hint"}
    (case,) = read(
        project,
        "c.csv",
        "Key,Ask,Query,Hint,id\n1,One?,SELECT 1,None,other\n",
        fields=fields,
        tags=["t"],
        id_prefix="a-",
    )
    assert case == Case(
        id="a-1", question="One?", gold_sql="SELECT 1", tags=("t",), inputs={"hint": "None"}, metadata={"id": "other"}
    )
    with pytest.raises(InputError, match="no case has 'Querry'"):
        read(project, "c.csv", fields=fields | {"gold_sql": "Querry"})


def test_alternative_gold_in_a_cell(project):
    (case,) = read(project, "c.csv", 'question,gold_sql\nOne?,"[""SELECT 1"", ""SELECT 2""]"\n')
    assert case.gold_queries == ("SELECT 1", "SELECT 2")


def test_cases_in_the_suite_are_data(project):
    project.write("more.jsonl", [{"id": "b", "question": "Two?"}])
    project.suite(
        dataset=[{"cases": [{"id": "a", "question": "echo ${HOME}"}]}, "more.jsonl"],
        engines={"a": {"type": "recorded"}},
    )
    assert [case.question for case in load_cases(load_suite(project.path))] == ["echo ${HOME}", "Two?"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.csv", "id,question,gold_sql\n1,Who?,SELECT a, b FROM t\n", "c.csv, line 2: has more cells than the header"),
        ("c.csv", 'id,question\n1,"Who?\n2,What?\n', "c.csv, line 2: a quote is misplaced or never closed"),
        ("c.csv", "id,ask\n1,Who?\n", "a header that names 'question'"),
        ("c.csv", "question,Question\na,b\n", "two columns are named 'question'"),
        (
            "c.yaml",
            "- {id: a, question: One}\n- id: b\n  question: [x]\n",
            "c.yaml, line 2: question must be a valid string",
        ),
        ("c.json", '[{"question": "?", "expect": "luck"}]', "c.json, item 0: expect must be"),
        ("c.xlsx", "not a workbook", "c.xlsx: is not a readable workbook"),
        ("c.parquet", "not parquet", "c.parquet: is not a readable Parquet file"),
        ("c.jsonl", bytes(range(256)) * 4, "c.jsonl"),
        ("c.docx", "", "must end in one of"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_cannot_be_read_for_certain_is_refused(project, name, content, message):
    with pytest.raises(InputError) as refusal:
        read(project, name, content)
    assert message in str(refusal.value)
