"""The public datasets that `kgxai data fetch` knows: their addresses, hashes, credit and terms."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PublicFile:
    name: str
    bytes: int
    sha256: str


@dataclass(frozen=True)
class PublicData:
    """Each file is at `url`/its name. `source` is the page to read before using the data."""

    name: str
    about: str
    credit: str
    terms: str
    source: str
    url: str
    files: tuple[PublicFile, ...]


def _on_github(repository: str, commit: str, folder: str) -> tuple[str, str]:
    """Return the source and the URL. A commit's files never change."""
    return (
        f"https://github.com/{repository}",
        f"https://raw.githubusercontent.com/{repository}/{commit}/{folder}",
    )


_AMAZON_TERMS = "No licence is stated; the Amazon reviews come with a request to cite them."

_ALL = (
    PublicData(
        "ml-100k-recbole",
        "MovieLens 100K: 100,000 ratings of 1,682 films, with 91,631 Freebase triples",
        "MovieLens: Harper & Konstan 2015. Files and links: RecBole (Zhao et al. 2021), "
        "KB4Rec (Zhao et al. 2019) and Freebase, as kept in hopwise.",
        "MovieLens may not be redistributed or used commercially without GroupLens's permission.",
        *_on_github(
            "tail-unica/hopwise",
            "a1105265dfa5cccf4497b436ffe44393320266a6",
            "hopwise/dataset_example/ml-100k",
        ),
        (
            PublicFile(
                "ml-100k.inter",
                1_979_230,
                "4edb74e2a81178c2ba9ff381495f754f996c4aea351b1272ca36b43da0935eff",
            ),
            PublicFile(
                "ml-100k.item",
                66_632,
                "51d7cdf777ce5c0f5b32c1d947a4a81fe07d75e78abbe761e0cd4d0756064532",
            ),
            PublicFile(
                "ml-100k.user",
                22_697,
                "4f670007d9cfbeb9807e757209af1555b9bcc186bde25e767f67cb67c6dd5972",
            ),
            PublicFile(
                "ml-100k.kg",
                3_515_608,
                "200a0636fa07c218119a42e5bac7aa3e26e3665a6f919c1b22909bd412b14779",
            ),
            PublicFile(
                "ml-100k.link",
                21_507,
                "524dca2c3d62619688ab99b3ec53ea2acb9b64d38eafec3e02bdd0dc6bb7d948",
            ),
        ),
    ),
    PublicData(
        "lastfm-kgcn",
        "Last.fm: 92,834 play counts of 17,632 artists, with 15,518 Satori triples",
        "HetRec 2011 (Cantador et al.); Microsoft Satori; KGCN (Wang et al., WWW 2019).",
        "The Last.fm data is for non-commercial use.",
        *_on_github("hwwang55/KGCN", "2363ca2ddc66a79860629b2e0ec6ad23c57697c8", "data/music"),
        (
            PublicFile(
                "user_artists.dat",
                1_203_620,
                "254272fa721c3935e8be286d28c051b206844307128698ab4eaa41d483379416",
            ),
            PublicFile(
                "item_index2entity_id.txt",
                42_414,
                "f9693bdde538f755d09b9931b0be662a98965e538658a00c2050912c0adf487b",
            ),
            PublicFile(
                "kg.txt",
                597_942,
                "f62bbc8f717c9f68e66dff6faeaa71025092acc11a0f1b4878b953eb05f946a9",
            ),
        ),
    ),
    PublicData(
        "amazon-toys-cornac",
        "Amazon Toys: 167,597 ratings of 11,924 toys, with 462,613 aspect mentions",
        "Reviews: He & McAuley 2016. Files: Cornac (Salah et al. 2020).",
        _AMAZON_TERMS,
        *_on_github(
            "PreferredAI/static-data",
            "5c900be679a4194a715a4a5dd6190ccfa8f18394",
            "cornac/datasets/amazon_toy",
        ),
        (
            PublicFile(
                "rating.zip",
                2_306_142,
                "1438e5bd1bd10b437b1c3e4d974a8b356802a8091ac856851286bf53fedeb28d",
            ),
            PublicFile(
                "sentiment.zip",
                3_109_018,
                "53610567b90a7db20015e5694e844b6447517acb0844dd334a3d19e0c5a3bb64",
            ),
        ),
    ),
    PublicData(
        "amazon-instruments-reviews",
        "Amazon Musical Instruments: 10,261 reviews of 900 products, as raw text",
        "Reviews: He & McAuley 2016; McAuley et al. 2015. The copy is Sentires-Guide's.",
        _AMAZON_TERMS,
        *_on_github(
            "lileipisces/Sentires-Guide", "e04cabd18bb09d8d2e5bd6eef05f08738cfbb198", "lei/input"
        ),
        (
            PublicFile(
                "reviews_Musical_Instruments_5.json.gz",
                2_460_495,
                "03f9cc27ae13a454cb4ea6cb620fb10546cc1194ef921441d1c5f34addff2748",
            ),
        ),
    ),
)
CATALOGUE = {data.name: data for data in _ALL}
