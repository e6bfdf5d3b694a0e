"""Lists as other editions lay them out and as people retype them."""

import gzip
import sys

import astropy.units as u
import pytest
from astropy.coordinates import FK4, SkyCoord
from astropy.table import QTable, Table

from hishells_tui.errors import UserError
from hishells_tui.lists import formats
from hishells_tui.lists.columns import Choices, parse_uses
from hishells_tui.lists.objects import parse_list, read_list

WR_134 = pytest.approx((73.4468, 1.5466), abs=0.002)
CLEAN = "name,ra,dec,size,distance\nCas A,350.85,58.815,5,3.4\nW44,284.0,1.37,31,\n"


def parse(text, kind="other", *uses, **options):
    objects, report = parse_list(text.encode(), Choices(kind, parse_uses(uses), **options))
    return objects.to_pylist(), report


def first(*args, **options):
    return parse(*args, **options)[0][0]


def place(row):
    return row["l_deg"], row["b_deg"]


@pytest.mark.parametrize(
    "text",
    [
        "l,b\n73.4468,1.5466",
        "GLong<br>(deg.),GLat<br>(deg.)\n73.4468,+1.5466",
        "Galactic Longitude (°);Galactic Latitude (°)\n73,4468;1,5466",
        "|name|lii|bii|\n|x|-286.5532|1.5466|",
        "name  l (deg)  b (deg)\nWR 134  73.4468  1.5466",
        "# name l b\nx 73.4468 1.5466",
        "B,V,l,b\n8.2,8.1,73.4468,1.5466",
        "GLAT,GLON\n1.5466,73.4468",
        "Rad (arcsec),alpha,RA,Dec\n30,0.5,302.55914,36.17641",
        "l,BD,b\n73.4468,35,1.5466",
        "galactic\n73.4468 +1.5466",
        "RA_ICRS,DE_ICRS\n302.55914,36.17641",
        "R.A. (J2000),Decl. (J2000)\n20:10:14.19,+36:10:35.1",
        "RA,Dec\n20h10m14.19s,36d10m35.1s",
        "RA,Dec\n302d33m33s,36°10′35.1″",
        "RA,Dec\n20 10.237,+36 10.58",
        "RA (hours),Dec\n20.170609,36.17641",
        "RA,Dec\nh,deg\n20.170609,36.17641",
        "ra_rad,dec_rad\n5.280654,0.631397",
        "name,coordinates\nx,20 10 14.19 +36 10 35.1",
        "name,RA Dec\nx,20:10:14.19 36:10:35.1",
        'name,"RA, Dec (J2000)"\nx,"302.55914, 36.17641"',
        "RAh,RAm,RAs,DE-,DEd,DEm,DEs\n20,10,14.19,+,36,10,35.1",
        "ra_h,ra_m,ra_s,dec_deg,dec_min,dec_sec\n20,10,14.19,36,10,35.1",
        "RAh,RAm,DEd,DEm\n20,10.237,36,10.6",
        "Stars by l and b\n\nname,l,b\nx,73.4468,1.5466",
        "#-out=WR,RAJ2000,DEJ2000\nWR\t_RAJ2000\t_DEJ2000\n \tdeg\tdeg\n---\t---\t---\n134\t302.55914\t+36.17641\n",
    ],
)
def test_a_position_reads_the_same_however_it_is_written(text):
    assert place(first(text)) == WR_134


@pytest.mark.parametrize(
    "declination", ["dec\n18 49 25,-00 55", "dec\n18 49 25,−0:55:00", "DE-,DEd,DEm\n18 49 25,-,0,55"]
)
def test_a_declination_under_one_degree_keeps_its_sign(declination):
    assert place(first(f"ra,{declination}")) == pytest.approx((31.89, 0.02), abs=0.02)  # 3C 391


@pytest.mark.parametrize(
    ("header", "options"),
    [("RA1950,DE1950", {}), ("RA (B1950),Dec", {}), ("Positions are B1950\nRA,Dec", {}), ("RA,Dec", {"equinox": 1950})],
)
def test_b1950_positions_are_precessed(header, options):
    old = SkyCoord(73.4468, 1.5466, unit="deg", frame="galactic").transform_to(FK4())
    assert place(first(f"{header}\n{old.ra.deg},{old.dec.deg}", **options)) == WR_134


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " | "),
        CLEAN.replace("name,ra,dec,size,distance", "NAME,RA,DEC,SIZE,DISTANCE"),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n\r\n,,,,\r\n"),
        CLEAN.replace("\n", "\r"),
        "My remnants, 2024,,,\n\n" + CLEAN,
        "sep=,\n" + CLEAN + "# the end\n",
        CLEAN.replace("31,", "31,n/a"),
        CLEAN.replace("\n", ",\n"),
    ],
)
def test_a_resaved_list_gives_the_same_objects(text):
    def objects(text):
        return [row | {"original": None} for row in parse(text, "snr")[0]]

    assert objects(text) == objects(CLEAN)


@pytest.mark.parametrize("format", ["fits", "votable", "parquet", "ascii.ecsv", "ascii.mrt", "ascii.ipac"])
def test_described_formats_keep_their_units(tmp_path, format):
    columns = {"Name": ["x"], "GLON": [73.4468] * u.deg, "GLAT": [1.5466] * u.deg, "Diam": [0.5] * u.deg}
    Table(columns | {"Dist": [1750.0] * u.pc}).write(tmp_path / "asu", format=format)
    (tmp_path / "asu.gz").write_bytes(gzip.compress((tmp_path / "asu").read_bytes()))
    [row] = read_list(tmp_path / "asu.gz", Choices("snr"))[0].to_pylist()
    assert (row["name"], place(row), row["radius_arcmin"], row["distance_kpc"]) == ("x", WR_134, 15, 1.75)


def test_an_ecsv_sky_coordinate_keeps_its_frame(tmp_path):
    QTable({"where": SkyCoord([73.4468], [1.5466], unit="deg", frame="galactic").fk4}).write(tmp_path / "a.ecsv")
    assert place(read_list(tmp_path / "a.ecsv", Choices("wr"))[0].to_pylist()[0]) == WR_134


def test_a_cds_table_takes_its_equinox_from_the_readme(tmp_path):
    rule = "-" * 80
    (tmp_path / "ReadMe").write_text(f"""File Summary:
stars.dat   20   1   Stars

Byte-by-byte Description of file: stars.dat
{rule}
   Bytes Format Units   Label   Explanations
{rule}
   1-  3  I3    ---     WR      Number
   5-  6  I2    h       RAh     Right Ascension (1950)
   7-  9  I3    0.1min  RAdm    Right Ascension (1950)
      11  A1    ---     DE-     Sign
  12- 13  I2    deg     DEd     Declination (1950)
  15- 16  I2    arcmin  DEm     Declination (1950)
{rule}
""")
    (tmp_path / "stars.dat").write_text("134 20084 +36 02\n")
    [row] = read_list(tmp_path / "stars.dat", Choices("wr"))[0].to_pylist()
    assert (row["name"], place(row)) == ("WR 134", pytest.approx((73.447, 1.547), abs=0.02))


def test_wr_stars_are_named_by_number_and_have_two_distance_errors():
    row = first("WR,Name,RA_ICRS,DE_ICRS,Dist,E_Dist,e_Dist,Rad\nWR134,HD 191765,302.559,36.176,1.75,0.13,0.11,5", "wr")
    assert (row["name"], row["distance_kpc"], row["radius_arcmin"]) == ("WR 134", 1.75, None)
    assert row["distance_error_kpc"] == pytest.approx(0.12)


def test_a_shells_extents_give_its_radius_and_expansion():
    row = first("shell,GSname,GLON,GLAT,RVLSR,DelGLON,DelGLAT,DelRV\n1,GS138-01-094,138.4,-1.2,-94,4,1,24", "shell")
    assert (row["name"], row["radius_arcmin"], row["v_lsr_kms"], row["v_exp_kms"]) == ("GS138-01-094", 60, -94, 12)


@pytest.mark.parametrize(
    ("kind", "labels", "cells", "radius_arcmin"),
    [
        ("snr", "size", "5?", 2.5),
        ("snr", "Size (/arcmin)", "16x4", 4),
        ("snr", "size", '30"', 0.25),
        ("snr", "major_diameter,minor_diameter", "16,4", 4),
        ("snr", "MajDiam,MinDiam", "16,", 8),
        ("snr", "radius", "5", 5),
        ("hii", "size", "120", 2),
        ("hii", "Radius<br>(arcsec.)", "120", 2),
        ("hii", "Diam (')", "120", 60),
        ("shell", "radius_deg", "0.5", 30),
        ("shell", "radius (pc),distance (kpc)", "180,16.6", 37.28),
        ("snr", "size", ">5", None),
        ("hii", "Radius（arcsec）", "１２０", 2),
        ("hii", "size", '"1,200.0"', 20),
        ("hii", "size", "1 200", 20),
        ("other", "_r (arcmin)", "5", None),
    ],
)
def test_a_size_becomes_a_radius_in_arcmin(kind, labels, cells, radius_arcmin):
    assert first(f"l,b,{labels}\n10,0,{cells}", kind)["radius_arcmin"] == pytest.approx(radius_arcmin, abs=0.01)


def test_an_assumed_unit_is_reported():
    assert parse(CLEAN, "snr")[1].columns["size"] == "size  [diameter in arcmin (assumed)]"


def test_the_users_choice_overrides_the_labels():
    row = first(
        "id,x,y,l,b,size,D\nA,73.4468,1.5466,1,1,2,900", "snr", "l=x", "b=Y", "radius=size:deg", "distance=D:pc"
    )
    assert (place(row), row["radius_arcmin"], row["distance_kpc"]) == (WR_134, 120, 0.9)


def test_rows_without_a_position_are_named_and_left_out():
    rows, report = parse("name,l,b\nA,1,2\nB,,\nC,1,95\nD,abc,2\n")
    assert [row["name"] for row in rows] == ["A"]
    assert report.notes == ["3 rows without a position, left out: B, C, D"]


def test_a_gap_in_one_position_is_filled_from_another():
    rows, _ = parse("ra,dec,l,b\n302.55914,36.17641,73.45,1.55\n,,10.5,-1\n")
    assert [place(row) for row in rows] == [WR_134, (10.5, -1)]


def test_a_row_far_from_its_name_is_named_and_kept():
    rows, report = parse("name,l,b\nG111.7-02.1,111.73,-2.14\nG120.1+01.4,130.1,1.4\n")
    assert place(rows[1]) == (130.1, 1.4)
    assert report.notes == ["1 row whose position contradicts the name, kept as given: G120.1+01.4"]


def test_quotes_that_are_arcseconds_swallow_no_row():
    rows, _ = parse('name;l;b;note\nA;1;2;"odd\nB;3;4;38"\n')
    assert [row["name"] for row in rows] == ["A", "B"]


def test_repeated_and_missing_labels_keep_their_values():
    assert first("l,b,x,x,\n1,2,3,4,5")["original"] == [
        ("l", "1"),
        ("b", "2"),
        ("x", "3"),
        ("x_2", "4"),
        ("column5", "5"),
    ]


@pytest.mark.parametrize(
    ("text", "kind", "cause"),
    [
        ("", "snr", "empty"),
        ("name,l,b\n", "snr", "no rows"),
        ("1,2\n3,4\n", "snr", "no line names the columns of a position"),
        ("name,l,b\nCas A, W81,111.7,-2.1\n", "snr", "line 2 has 4 values under 3 labels"),
        ("name l b\nCas A 111.7 -2.1\n", "snr", "line 2 has 4 values"),
        ("l,b,size\n1,2,3\n", "shell", "radius or a diameter"),
        ("l,b,radius\n1,2,3\n", "shell", "its unit"),
        ("l,b,distance\n1,2,1750\n", "wr", "too large for kpc"),
        ('l,b,distance_pc\n1.5,2,"1,750"\n', "wr", "thousands"),
        ("l;b;distance_pc\n1,5;2;1.750\n", "wr", "thousands"),
        ("ra,dec\n20.1706,36.176\n", "wr", "hours or degrees"),
        ("ra,dec\n0.8404,36.176\n0.9746,58.8\n", "wr", "fractions of a day"),
        ("name,position\nx,73.4 1.5\n", "wr", "names no frame"),
        ("name,ra,dec\nG111.7-02.1,350.29,58.54\nG184.6-05.8,82.88,21.98\n", "snr", "contradict their names"),
        ("l,b,ra,dec\n111.73,-2.14,350.29,58.54\n184.56,-5.78,82.88,21.98\n", "snr", "apart in most rows"),
        ("PK\x03\x04", "snr", "Save the sheet as CSV"),
        ("<VOTABLE><RESOURCE><TABLE>", "snr", "cut short"),
    ],
)
def test_what_is_ambiguous_or_broken_is_refused_with_its_cause(text, kind, cause):
    with pytest.raises(UserError, match=cause):
        parse(text, kind)


def test_another_encoding_must_be_named():
    data = "name,l,b\nMégantic,1,2\n".encode("cp1252")
    with pytest.raises(UserError, match="--encoding cp1252"):
        parse_list(data, Choices("other"))
    assert parse_list(data, Choices("other", encoding="cp1252"))[0]["name"].to_pylist() == ["Mégantic"]


def test_a_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "MAX_MEGABYTES", 1)
    (tmp_path / "big.gz").write_bytes(gzip.compress(b"0" * 2_000_000))
    with pytest.raises(UserError, match=r"big\.gz: it is over 1 MB"):
        read_list(tmp_path / "big.gz", Choices("other"))


def test_a_quoted_line_that_starts_with_a_hash_is_no_comment():
    assert first('name,note,l,b\nA,"one\n# two",3,4\n# a comment\n')["l_deg"] == 3


@pytest.mark.parametrize(
    "text",
    [
        "RA,Dec\n20h10m14s.19,+36°10′35″.1",
        "RA,Dec\n20h10m14.s19,+36°10.′58",
        "l,b\n73.°4468,1°.5466",
        'RA,Dec\n="20:10:14.19",="+36:10:35.1"',
        "RA,,,Dec,,\n20,10,14.19,36,10,35.1",
        "Name,RA (J2000),,,Dec (J2000),,\n,h,m,s,d,m,s\nx,20,10,14.19,36,10,35.1",
    ],
)
def test_angles_as_journals_print_them_and_spreadsheets_save_them(text):
    assert place(first(text)) == WR_134


def test_an_error_in_the_distances_own_cell_is_kept():
    rows, report = parse("l,b,Dist (pc)\n1,1,2000 ± 300\n2,2,1500\n3,3,2.5+/-0.5 kpc")
    assert [row["distance_error_kpc"] for row in rows] == pytest.approx([0.3, None, 0.5])
    assert not report.notes


def test_a_column_with_no_label_is_not_the_minutes_of_a_latitude():
    assert place(first("l,b,\n138,-1,12")) == (138, -1)


@pytest.mark.parametrize("separator", [",", ";", "\t", "|"])
def test_spaces_may_follow_a_closing_quote(separator):
    text = 'name    ,l ,b,note\n"W44, 3C 392"  ,34.7,-0.4,"bright" \nW49B    ,43.3,-0.2,\n'.replace(",", separator)
    rows, _ = parse(text)
    assert [(row["name"], row["l_deg"]) for row in rows] == [(f"W44{separator.strip()} 3C 392", 34.7), ("W49B", 43.3)]


@pytest.mark.parametrize("heading", ["# Region file format: DS9 version 4.1\r\nglobal color=red\r\n", ""])
@pytest.mark.parametrize(
    ("region", "radius_arcmin"),
    [
        ("galactic\ncircle(73.4468,1.5466,0.2)", 12),
        ('icrs; circle(20:10:14.19,+36:10:35.1,90")', 1.5),
        ("fk4\nellipse(302.0900,36.0277,4',9',20)", 6),
        ("galactic\nannulus(73.4468,1.5466,10',14')", 12),
        ("galactic\nellipse(73.4468,1.5466,8',3',10',5',0)", 6),
        ("galactic\nbox(73.4468,1.5466,18',8',0)", 6),
        ("fk5\npoint(302.55914,36.17641)", None),
    ],
)
def test_a_ds9_region_is_an_object(heading, region, radius_arcmin):
    [row], report = parse(f"{heading}{region} # text={{Ring, east}} tag={{sure}}\n", "shell")
    assert (row["name"], place(row), row["radius_arcmin"]) == ("Ring, east", WR_134, pytest.approx(radius_arcmin))
    assert (dict(row["original"])["tags"], report.notes) == ("sure", [])


def test_ds9_regions_that_are_no_objects_are_named_and_left_out():
    others = ["polygon(1,1,2,1,2,2)", "-circle(1,1,1)", "text(1,1) # text={a}", "panda(1,1,0,360,4,1,2,1)"]
    rows, report = parse("\n".join(["galactic", "circle(10,1,1)", *others, "image", "circle(50,50,9)"]), "shell")
    assert [row["name"] for row in rows] == ["G010.000+01.000"]
    assert len(report.notes) == 5 and "panda" in report.notes[0] and "region 2, a Polygon" in report.notes[1]


@pytest.mark.parametrize("frame", ["image", "physical"])
def test_ds9_regions_in_pixels_are_refused(frame):
    with pytest.raises(UserError, match="in WCS, not in pixels"):
        parse(f"{frame}\ncircle(50,50,9)")


def test_ds9_regions_say_which_package_they_need(monkeypatch):
    monkeypatch.setitem(sys.modules, "regions", None)
    with pytest.raises(UserError, match="pip install regions"):
        parse("galactic\ncircle(10,1,1)")


def test_a_casa_region_is_an_object():
    row = first("#CRTFv0\rellipse[[73.4468deg, 1.5466deg], [9arcmin, 4arcmin], 20deg] coord=GALACTIC, label='Ring'\r")
    assert (row["name"], place(row), row["radius_arcmin"]) == ("Ring", WR_134, pytest.approx(6))


def test_a_row_of_totals_is_no_object():
    assert [row["name"] for row in parse("source_id,l,b\n71,10,1\n72,20,2\nTotal,30,3")[0]] == ["71", "72"]


def test_an_accent_that_was_saved_apart_from_its_letter_gives_the_name_as_it_is_typed():
    assert first("name,l,b\nMe\u0301gantic,1,2")["name"] == "M\u00e9gantic"
