"""RecBole, KGAT, KGCN and Cornac files, and telling the layouts apart."""

import gzip
import zipfile

import pytest

from kgxai.data.build import build_dataset
from kgxai.data.formats.detect import read_source
from kgxai.data.settings import BuildSettings
from kgxai.errors import DataError, UsageError
from tests.helpers import TINY, dropped, pairs, run, run_json, tsv, write

RECBOLE = {
    "films.inter": tsv("""
        user_id:token item_id:token rating:float timestamp:float
        1 007 4.5 100
        1 7   3   200
        2 7   5   300
        2 9   2   400"""),
    "films.item": tsv("""
        item_id:token movie_title:token_seq class:token_seq
        007 Dr.~No    Action~Spy
        7   Seven     Crime~Action
        9   Nine      Musical"""),
    "films.user": tsv("user_id:token gender:token \n 1 F \n 2 F"),
    "films.kg": tsv("""
        head_id:token relation_id:token tail_id:token
        m.a genre  m.g
        m.g films  m.b
        m.a sequel m.b"""),
    "films.link": tsv("item_id:token entity_id:token \n 007 m.a \n 7 m.b"),
}
KGAT = {
    "train.txt": "0 0 1\n1 1 2\n",
    "test.txt": "0 2\n1\n",
    "kg_final.txt": "0 0 3\n1 0 3\n3 1 4\n",
}
KGAT_LISTS = {
    "user_list.txt": "org_id remap_id\nann 0\nbob 1\n",
    "item_list.txt": "org_id remap_id freebase_id\n0553 0 m.a\nB00X 1 m.b\nB00Y 2 m.c\n",
    "entity_list.txt": "org_id remap_id\nm.a 0\nm.b 1\nm.c 2\ngenre::Top 10 3\nm.e 4\n",
    "relation_list.txt": "org_id remap_id\nhttp://rdf.freebase.com/ns/book.genre 0\npart_of 1\n",
}
KGCN = {
    "user_artists.dat": tsv("userID artistID weight \n 1 5 352698 \n 1 6 3 \n 2 6 10 \n 2 0 7"),
    "item_index2entity_id.txt": "5\t0\n6\t1\n",
    "kg.txt": "0\torigin\t5\n1\torigin\t5\n",
}
PREPROCESSED = {
    "ratings_final.txt": "0\t0\t1\n0\t2\t0\n1\t1\t1\n1\t0\t0\n",
    "kg_final.txt": "0\t0\t3\n2\t0\t3\n",
}
CORNAC = {
    "rating.txt": "A1,007,4,100\nA1,B2,5,200\nA2,007,2,300\n",
    "sentiment.txt": "A1,007,k'nex:fun:1,4:3 screen:dim:-1\nA1,007,k'nex:fun:1\nA2,007,80:also:0\n",
}
LAYOUTS = {
    "RecBole atomic files": RECBOLE,
    "KGAT files": KGAT | KGAT_LISTS,
    "KGCN files": KGCN,
    "KGCN's preprocessed files": PREPROCESSED,
    "Cornac files": CORNAC,
}


def saved(folder, files, leave_out=()):
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        if name not in leave_out:
            (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def rows(table):
    return sorted(" ".join(map(str, row)) for row in table.itertuples(index=False))


def fingerprint(path):
    return build_dataset(read_source(path))[1].fingerprint


def test_recbole_entities_of_items_become_the_items(tmp_path):
    source = read_source(saved(tmp_path, RECBOLE))
    assert rows(source.interactions) == [
        "1 007 4.5 100.0",
        "1 7 3.0 200.0",
        "2 7 5.0 300.0",
        "2 9 2.0 400.0",
    ]
    assert rows(source.triples) == [
        "entity m.g films item 7",
        "item 007 genre entity m.g",
        "item 007 sequel item 7",
    ]
    assert rows(source.names) == ["item 007 Dr. No", "item 7 Seven", "item 9 Nine"]
    notes = "\n".join(source.notes)
    assert "an entity to 2 of the 3 items, which have 3 rows of 2 users" in notes
    assert "films.item adds no triples" in notes
    assert "films.user was not read" in notes


def test_items_that_share_an_entity_each_get_its_triples(tmp_path):
    files = RECBOLE | {"films.link": RECBOLE["films.link"] + "9\tm.b\n"}
    source = read_source(saved(tmp_path, files))
    assert {"item 007 sequel item 7", "item 007 sequel item 9"} < set(rows(source.triples))
    assert "triples added for items that share one entity: 2" in source.notes


@pytest.mark.parametrize(
    ("first", "second", "members"),
    [
        ("Action Spy", "Action", ["Action", "Action", "Spy"]),
        ("'True Crime', \"Kid's\"", "'True Crime'", ["Kid's", "True Crime", "True Crime"]),
        ("'True Crime'", "'True Crime'", ["True Crime", "True Crime"]),
        ("Fast Food, Bars", "Fast Food", ["Bars", "Fast Food", "Fast Food"]),
        ("Film Noir|Spy", "Film Noir", ["Film Noir", "Film Noir", "Spy"]),
    ],
)
def test_without_a_graph_recbole_items_give_the_triples(tmp_path, first, second, members):
    items = f"item_id:token\ttitle:token_seq\tclass:token_seq\n007\tDr. No\t{first}\n7\tX\t{second}"
    files = RECBOLE | {"films.item": items}
    source = read_source(saved(tmp_path, files, leave_out=["films.kg", "films.link"]))
    assert sorted(source.triples["tail"]) == members
    assert set(source.triples.head_type) == {"item"}
    assert rows(source.names) == ["item 007 Dr. No", "item 7 X"]


def test_recbole_parts_labels_and_reviews(tmp_path):
    header = "user_id:token item_id:token label:float review:token_seq \n"
    parts = {
        "x.train.inter": tsv(header + "1 a 1 nice~zoom \n 1 d 0 bad"),
        "x.valid.inter": tsv(header + "1 b 1 fine"),
        "x.test.inter": tsv(header + "1 c 1 good"),
    }
    source = read_source(saved(tmp_path, parts) / "x.test.inter")
    assert rows(source.interactions) == ["1 a train", "1 b valid", "1 c test"]
    assert rows(source.reviews) == ["1 a nice zoom train 0", "1 b fine valid 1", "1 c good test 2"]
    assert dropped(source) == {"interactions are negative examples, with label 0": 1}


def test_columns_can_be_named(tmp_path):
    files = {name: text.replace("item_id", "venue") for name, text in RECBOLE.items()}
    source = read_source(saved(tmp_path / "a", files), {"item": "venue"})
    assert rows(source.triples) == rows(read_source(saved(tmp_path / "b", RECBOLE)).triples)
    for layout in (RECBOLE, KGAT, CORNAC):
        with pytest.raises(UsageError, match="--column rating=likes matches nothing"):
            read_source(saved(tmp_path / min(layout), layout), {"rating": "likes"})


def test_kgat_entities_with_the_number_of_an_item_are_items(tmp_path):
    source = read_source(saved(tmp_path, KGAT))
    assert rows(source.interactions) == [
        "0 0 train",
        "0 1 train",
        "0 2 test",
        "1 1 train",
        "1 2 train",
    ]
    assert rows(source.triples) == [
        "entity 3 relation_1 entity 4",
        "item 0 relation_0 entity 3",
        "item 1 relation_0 entity 3",
    ]
    assert dropped(source) == {"interactions have a user but no item, in test.txt": 1}


def test_kgat_lists_give_names_and_the_numbers_stay_the_ids(tmp_path):
    glued = "org_id remap_id freebase_id\n" + "".join(
        f"{name * 22} {number}{name * 22}\n" for number, name in enumerate("7ab")
    )
    for items, first in ((KGAT_LISTS["item_list.txt"], "0553"), (glued, "7" * 22)):
        source = read_source(saved(tmp_path, KGAT | KGAT_LISTS | {"item_list.txt": items}))
        assert set(source.triples.relation) == {"book.genre", "part_of"}
        ids = build_dataset(source, BuildSettings(valid=0))[0].graph.ids
        assert (list(ids["item"].ids), ids["item"].names[0]) == (["0", "1", "2"], first)
        assert list(ids["user"].names) == ["ann", "bob"]
        assert list(ids["entity"].names) == ["genre::Top 10", "m.e"]


def test_kgat_test_pairs_that_are_in_training_are_a_leak_and_are_not_scored(tmp_path):
    source = saved(tmp_path / "data", KGAT | {"test.txt": "0 1\n1 2\n"})
    summary = run_json("build-graph", source, "-w", tmp_path / "w")
    assert summary["interactions"]["test"] == 0
    assert "leak: 2 of its 2 test pairs" in summary["warnings"][0]
    assert "None of those is scored" in " ".join(
        run("build-graph", source, "-w", tmp_path / "again").output.split()
    )


def test_kgat_without_a_graph_or_without_a_test_file(tmp_path):
    assert read_source(saved(tmp_path / "a", KGAT, leave_out=["kg_final.txt"])).triples is None
    source = read_source(saved(tmp_path / "b", KGAT, leave_out=["test.txt"]))
    assert list(source.interactions) == ["user", "item"]


def test_kgcn_maps_artists_to_entities_and_takes_no_play_count_for_a_rating(tmp_path):
    source = read_source(saved(tmp_path, KGCN))
    assert rows(source.interactions) == ["1 5", "1 6", "2 0", "2 6"]
    # Artist 0 is not entity 0, and entity 5 is not artist 5.
    assert rows(source.triples) == ["item 5 origin entity 5", "item 6 origin entity 5"]
    assert source.verb == "listened to"
    assert read_source(tmp_path, {"rating": "weight"}).interactions.rating.max() == 352_698


def test_kgcn_movie_ratings_are_all_kept(tmp_path):
    files = KGCN | {"ratings.csv": "userId,movieId,rating,timestamp\n1,5,3.5,10\n1,6,4,20\n"}
    source = read_source(saved(tmp_path, files, leave_out=["user_artists.dat"]) / "ratings.csv")
    assert rows(source.interactions) == ["1 5 3.5 10.0", "1 6 4.0 20.0"]
    assert len(source.triples) == 2


def test_kgcn_negatives_are_no_interactions_but_are_items(tmp_path):
    source = read_source(saved(tmp_path, PREPROCESSED))
    assert rows(source.interactions) == ["0 0", "1 1"]
    assert rows(source.triples) == ["item 0 relation_0 entity 3", "item 2 relation_0 entity 3"]
    assert dropped(source) == {"interactions are negative examples, with label 0": 2}


def test_every_cornac_mention_counts(tmp_path):
    files = CORNAC | {"sentiment.txt": CORNAC["sentiment.txt"] + 'A1,B2\nA1,B2,5" lens:ok:1\n'}
    source = read_source(saved(tmp_path, files))
    assert rows(source.interactions) == ["A1 007 4.0 100.0", "A1 B2 5.0 200.0", "A2 007 2.0 300.0"]
    assert source.aspects[["aspect", "opinion", "sentiment"]].to_numpy().tolist() == [
        ["k'nex", "fun", 1],
        ["4:3 screen", "dim", -1],
        ["k'nex", "fun", 1],
        ["80", "also", 0],
        ['5" lens', "ok", 1],
    ]
    assert dropped(source) == {"aspects have a user and an item but no mention": 1}


def test_cornac_files_may_be_zipped_or_both_zipped_and_not(tmp_path):
    for name, text in CORNAC.items():
        with zipfile.ZipFile(tmp_path / name.replace(".txt", ".zip"), "w") as archive:
            archive.writestr(f"amazon_toy/{name}", text)
    expected = fingerprint(saved(tmp_path / "unzipped", CORNAC))
    assert fingerprint(tmp_path) == fingerprint(tmp_path / "rating.zip") == expected
    assert read_source(saved(tmp_path, CORNAC)).notes[-1] == (
        "files not read: rating.zip, sentiment.zip"
    )


def test_cornac_files_with_semicolons_may_have_decimal_commas(tmp_path):
    files = {"rating.txt": "A1;7;4,5;1\nA2;7;2,0;2\n", "sentiment.txt": "A1;7;zoom:ok:0,5;;\n"}
    source = read_source(saved(tmp_path, files))
    assert rows(source.interactions) == ["A1 7 4.5 1.0", "A2 7 2.0 2.0"]
    assert rows(source.aspects) == ["A1 7 zoom ok 0.5"]


def test_cornac_reviews_and_ratings_without_times(tmp_path):
    files = {"rating.txt": "A1,007,4\nA2,007,2\n", "review.txt": 'A1\t007\t"Fun, really\nA2\t007\t'}
    source = read_source(saved(tmp_path, files))
    assert rows(source.interactions) == ["A1 007 4.0", "A2 007 2.0"]
    assert list(source.reviews.text) == ['"Fun, really', ""]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_file_of_a_layout_stands_for_the_folder(tmp_path, layout):
    expected = fingerprint(saved(tmp_path, LAYOUTS[layout]))
    for file in tmp_path.iterdir():
        assert read_source(file).description == f"{file} ({layout})"
    assert fingerprint(file) == expected


def with_separator(separator):
    def save(name, text):
        own = "\t" if "\t" in text else "," if "," in text else " "
        if name == "entity_list.txt":  # its IDs hold spaces
            return name, "".join(separator.join(n.rsplit(" ", 1)) for n in text.splitlines(True))
        return name, text.replace(own, separator)

    return save


SAVED_AS = {
    "CRLF and a byte-order mark": lambda n, t: (n, "\ufeff" + t.replace("\n", "\r\n")),
    "blank rows": lambda n, t: (n, "\n" + t.replace("\n", "\n \n")),
    "every row twice": lambda n, t: (n, t if n == "sentiment.txt" else t + t),
    "capitals": lambda n, t: (n.upper(), t),
    "gzip": lambda n, t: (f"{n}.gz", gzip.compress(t.encode())),
    "tabs": with_separator("\t"),
    "semicolons": with_separator(";"),
}


@pytest.mark.parametrize("way", SAVED_AS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_files_as_people_save_them_give_the_same_graph(tmp_path, layout, way):
    files = dict(SAVED_AS[way](*file) for file in LAYOUTS[layout].items())
    assert fingerprint(saved(tmp_path / "saved", files)) == fingerprint(
        saved(tmp_path / "clean", LAYOUTS[layout])
    )


@pytest.mark.parametrize(
    ("files", "change", "message"),
    [
        (RECBOLE, {"films.link": None}, r"films\.link is missing"),
        (RECBOLE, {"films.inter": None}, r"films\.inter is missing"),
        (RECBOLE, {"films.link": "item_id,entity_id\n7,b"}, r"no entity .*'m\.a'.*'b'"),
        (RECBOLE, {"films.link": "item_id,entity_id\n07,m.a"}, r"no item in .*link.*'07'.*'007'"),
        (RECBOLE, {"films.kg": "head,relation,tail\nm.a,mentions,x"}, "line 2: .*uses itself"),
        (
            RECBOLE,
            {"films.inter": "user,item,label\n1,7,4\n1,9,1\n2,9,1"},
            "line 2: label '4' must be 1, or 0",
        ),
        (RECBOLE, {"films.inter": "user,item,label\n1,7,0"}, "no positive interaction"),
        (RECBOLE, {"films.inter": "user,item\n"}, r"films\.inter has no rows"),
        ({}, {"x.test.inter": "user,item\n1,2"}, r"x\.train\.inter is missing"),
        (
            {"x.train.inter": "user,item,time\n1,2,3"},
            {"x.test.inter": "user,item\n1,3"},
            "only one of .* has the column 'timestamp'",
        ),
        (KGAT, {"train.txt": None}, r"train\.txt is missing"),
        (KGAT, {"train.txt": "Export\n0 1"}, r"train\.txt, line 1: 'Export' is not a whole number"),
        (KGAT, {"train.txt": "0 1 5\n0 2 4"}, "line 2: user 0 also has line 1"),
        (KGAT, {"test.txt": "0\n"}, r"test\.txt lists no items"),
        (KGAT, {"kg_final.txt": "0 0 3\n1 0 3.0\n"}, "line 2: tail '3.0' is not an entity's"),
        (KGAT, {"user_list.txt": "ann 0\n"}, "no header 'org_id remap_id'"),
        (KGAT, {"user_list.txt": "org_id remap_id\nann\n"}, "line 2: 'ann' is not an ID followed"),
        (KGAT, {"user_list.txt": "org_id remap_id\na 0\nb 0"}, "line 3: .*given to two IDs"),
        (KGAT, {"train.csv": "0,1\n"}, r"both train\.txt and train\.csv"),
        (KGCN, {"user_artists.dat": None}, r"ratings\.csv or user_artists\.dat is missing"),
        (KGCN, {"item_index2entity_id.txt": None}, r"item_index2entity_id\.txt is missing"),
        (KGCN, {"kg.txt": "0\torigin\t5\n1\torigin\n"}, r"kg\.txt, line 2: the empty tail"),
        (PREPROCESSED, {"kg_final.txt": None}, r"kg_final\.txt is missing"),
        (CORNAC, {"rating.txt": None}, r"rating\.txt or rating\.zip is missing"),
        (CORNAC, {"sentiment.txt": "A1,007,a:b:1\nA1,B2,zoom:1"}, "line 2: 'zoom:1' is not a"),
        (CORNAC, {"sentiment.txt": "Export\nA1,007,a:b:1"}, "line 1: 'Export' has no user"),
        (CORNAC, {"sentiment.txt": "A1,a:b:1,c:d:1"}, "line 1: .* has no user and item"),
        (CORNAC, {"sentiment.txt": "A1,007,a:b:5"}, r"line 1: score '5' must be from -1 to \+1"),
        (
            CORNAC,
            {"sentiment.txt": "A1,007,a:b:1\nA1,007,a:b:1,c:d:x,e:f:1"},
            "line 2: score 'x' is not a number",
        ),
        (CORNAC, {"sentiment.txt": "A1,007,é:b:1".encode("cp1252")}, "is not UTF-8"),
        (CORNAC, {"review.txt": "A1,007,nice"}, r"review\.txt, line 1: .* has no tab"),
        (RECBOLE, KGAT, r"2 datasets: films\.inter \(RecBole.*train\.txt \(KGAT"),
        (RECBOLE, {"books.inter": "user,item\n1,2"}, r"2 datasets: books\.inter.*films\.inter"),
        (RECBOLE, {"ratings.csv": "user,item\n1,2"}, r"films\.inter.*ratings\.csv \(plain"),
        (KGCN, PREPROCESSED, r"2 datasets: user_artists\.dat.*ratings_final\.txt"),
        ({}, {"a.png": "", "b.md": ""}, r"no interactions\.tsv.*holds a\.png, b\.md, and no RecB"),
    ],
)
def test_a_fault_is_named(tmp_path, files, change, message):
    saved(tmp_path, {name: text for name, text in (files | change).items() if text is not None})
    with pytest.raises(DataError, match=message):
        build_dataset(read_source(tmp_path))


def test_one_file_chooses_among_the_datasets_of_a_folder(tmp_path):
    saved(tmp_path, KGAT | PREPROCESSED)
    assert pairs(read_source(tmp_path / "ratings_final.txt").interactions) == {
        ("0", "0"),
        ("1", "1"),
    }
    with pytest.raises(DataError, match=r"kg_final\.txt belongs to 2 datasets"):
        read_source(tmp_path / "kg_final.txt")


def test_a_folder_with_interactions_is_plain_whatever_else_it_holds(tmp_path):
    expected = fingerprint(write(tmp_path, **TINY))
    source = read_source(saved(tmp_path, RECBOLE | {"settings.json": ""}))
    assert source.description == f"{tmp_path} (plain layout)"
    assert build_dataset(source)[1].fingerprint == expected
    assert source.notes[-1].startswith("films.inter (RecBole atomic files) was not read")


@pytest.mark.parametrize("name", ["rating.txt", "train.txt", "ratings.csv", "user_artists.dat"])
def test_a_table_with_a_header_is_plain_under_a_name_that_a_layout_also_uses(tmp_path, name):
    files = {name: "item,user,rating\nB000000001,A0000000001,5\n", "test.txt": "user,item\na,b\n"}
    source = read_source(saved(tmp_path, files) / name)
    assert source.description.endswith("(plain layout)")
    assert pairs(source.interactions) == {("A0000000001", "B000000001")}
