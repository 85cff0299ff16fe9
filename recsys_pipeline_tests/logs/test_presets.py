import pytest

from recsys_pipeline.study.study import load_study
from recsys_pipeline_tests.support import ROOT, build, select

EVENTS = (
    "SELECT coalesce(user_id, session_id), item_id, epoch(time)::BIGINT, event, value FROM raw_events ORDER BY 3, 2"
)
RATING = [("1", "31", 978300760, None, 4.0)]
FILMS = [("31", "Amélie: A Film", ["Comedy", "Drama"])]


def read(folder, preset, files, path="data"):
    (folder / "data").mkdir()
    for name, content in files.items():
        (folder / "data" / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    (folder / "study.toml").write_text(f'[log]\npreset = "{preset}"\npath = "{path}"\n')
    return build(folder / "study.toml", until="raw_events")


@pytest.mark.parametrize(
    ("preset", "name", "content", "expected"),
    [
        ("movielens", "ratings.csv", "userId,movieId,rating,timestamp\n1,31,4,978300760\n", RATING),
        ("movielens", "ratings.dat", "1::31::4::978300760\n", RATING),
        ("movielens", "u.data", "1\t31\t4\t978300760\n", RATING),
        ("rectools", "any.csv", "user_id,item_id,weight,datetime\n1,31,4,2000-12-31 22:12:40\n", RATING),
        (
            "retailrocket",
            "events.csv",
            "timestamp,visitorid,event,itemid,transactionid\n978300760000,1,transaction,31,\n",
            [("1", "31", 978300760, "purchase", None)],
        ),
    ],
)
def test_a_preset_reads_its_format(tmp_path, preset, name, content, expected):
    assert select(read(tmp_path, preset, {name: content}), EVENTS) == expected


def test_the_item_file_beside_the_log_is_found(tmp_path):
    films = "31::Amélie: A Film::Drama|Comedy\n".encode("latin-1")
    project = read(
        tmp_path, "movielens", {"ratings.dat": "1::31::4::978300760\n", "movies.dat": films}, "data/ratings.dat"
    )
    assert select(project, "SELECT item_id, title, categories FROM items") == FILMS


def test_coveo_reads_browsing_searches_and_content(tmp_path):
    files = {
        "browsing_train.csv": "session_id_hash,event_type,product_action,product_sku_hash,server_timestamp_epoch_ms,hashed_url\n"
        "s,event_product,detail,a,1550000009000,x\ns,pageview,,,1550000009000,x\n",
        "search_train.csv": "session_id_hash,query_vector,clicked_skus_hash,product_skus_hash,server_timestamp_epoch_ms\n"
        "s,\"[0.1, -0.2]\",\"['a', 'b']\",\"['a', 'b', 'c']\",1550000001000\nt,,,,1550000002000\n",
        "sku_to_content.csv": "product_sku_hash,description_vector,category_hash,image_vector,price_bucket\n"
        'a,"[0.5, -0.25]",x/y,,1\nb,,,,\n',
    }
    project = read(tmp_path, "coveo", files)
    assert [(row[0], row[1], row[3]) for row in select(project, EVENTS)] == [
        *(("s", "a", "search_click"), ("s", "b", "search_click"), ("s", None, "search"), ("t", None, "search")),
        *(("s", "a", "view"), ("s", None, "pageview")),
    ]
    assert select(project, "SELECT categories, vector FROM items") == [(["x", "y"], [0.5, -0.25]), (None, None)]


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.toml")), ids=lambda path: path.stem)
def test_the_examples_are_valid(path):
    from recsys_pipeline.sweep.grids import study_variants

    assert study_variants(load_study(path))


def test_movielens_100k_has_its_genres_in_columns(tmp_path):
    film = "31|Amélie: A Film|01-Jan-2001||http://example.test|0|0|0|0|0|1|0|0|1" + "|0" * 10
    project = read(tmp_path, "movielens", {"u.data": "1\t31\t4\t978300760\n", "u.item": film.encode("latin-1")})
    assert select(project, "SELECT item_id, title, categories FROM items") == FILMS


def test_movielens_10m_is_utf_8(tmp_path):
    files = {"ratings.dat": "1::31::4::978300760\n", "movies.dat": "31::Amélie: A Film::Drama|Comedy\n", "tags.dat": ""}
    assert select(read(tmp_path, "movielens", files), "SELECT item_id, title, categories FROM items") == FILMS


def test_kuairec_is_found_in_either_folder_and_loses_its_duplicates(tmp_path):
    (folder := tmp_path / "KuaiRec 2.0" / "data").mkdir(parents=True)
    for name in ("big", "small"):
        (folder / f"{name}_matrix.csv").write_text(
            "user_id,video_id,timestamp,watch_ratio\n" + "1,31,978300760,4\n" * 2
        )
    (folder / "item_categories.csv").write_text("video_id,feat\n31,[8]\n")
    (tmp_path / "study.toml").write_text('[log]\npreset = "kuairec"\npath = "KuaiRec*/data"')
    project = build(tmp_path / "study.toml", until="raw_events")
    assert select(project, EVENTS) == RATING and project.study.items and project.study.tests
