"""Sizes, missing values and layouts, read as the file means them."""

import astropy.units as u
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import Column, Table
from click.testing import CliRunner

from hishells_tui import Catalog
from hishells_tui.cli import hishells
from hishells_tui.errors import UserError
from hishells_tui.lists.columns import Choices
from hishells_tui.lists.objects import read_list
from tests.lists.test_objects import WR_134, first, parse, place


@pytest.mark.parametrize(
    ("labels", "cells", "uses", "radius_arcmin"),
    [
        ("MeanDiam,MajDiam,MinDiam", "14,32,2", [], 7),
        ("MinDiam,MajDiam,Diam", "2,32,14", [], 7),
        ("Radius,MinDiam", "7,2", [], 7),
        ("MeanDiam,MajDiam,MinDiam", "14,32,2", ["diameter=MeanDiam"], 7),
        ("MeanDiam,MajDiam,MinDiam", "14,32,2", ["diameter=MajDiam"], 4),
        ("SemiMajor,MinDiam", "16,2", [], 4),
        ("optical_size_avg (arcmin)", "14", [], 7),
        ("radio_size_min (arcmin),xray_size_maj (arcmin),xray_size_min (arcsec)", "9,32,120", [], 4),
        ("beam_size (arcmin),e_Diam (arcmin),size_error (arcmin)", "1,2,3", [], None),
    ],
)
def test_a_size_is_chosen_and_paired_by_its_meaning(labels, cells, uses, radius_arcmin):
    assert first(f"l,b,{labels}\n10,0,{cells}", "snr", *uses)["radius_arcmin"] == pytest.approx(radius_arcmin)


@pytest.mark.parametrize(
    ("remark", "radius_arcmin"),
    [
        ("# Size: diameter, in arcminutes.", 45),
        ("Positions in degrees, diameters in arcmin", 45),
        ("# size is the radius (deg); distance in pc", 5400),
        ("# The beam's diameter is given in arcmin", 1.5),
    ],
)
def test_the_default_of_a_kind_gives_way_to_the_files_remarks(remark, radius_arcmin):
    assert first(f"{remark}\nl,b,size\n10,0,90", "hii")["radius_arcmin"] == pytest.approx(radius_arcmin)


def test_remarks_that_give_two_units_are_refused():
    with pytest.raises(UserError, match="--use 'radius=size"):
        parse("# size in arcmin; size in degrees for the last\nl,b,size\n10,0,90", "hii")


def test_described_semi_axes_are_a_size_and_no_latitude(tmp_path):
    axes = {"a": Column([2.0], unit=u.deg, description="Semi-major axis")}
    axes["b"] = Column([0.5], unit=u.deg, description="Semi-minor axis")
    Table({"GLON": [50.0], **axes, "GLAT": [3.0]}).write(tmp_path / "a.ecsv")
    [row] = read_list(tmp_path / "a.ecsv", Choices("shell"))[0].to_pylist()
    assert (place(row), row["radius_arcmin"]) == ((50, 3), pytest.approx(60))


@pytest.mark.parametrize(
    ("label", "column", "cells", "expected"),
    [
        ("vlsr", "v_lsr_kms", [-31, -999, 12], [-31, None, 12]),
        ("vlsr", "v_lsr_kms", [-1200, -999, 12], [-1200, None, 12]),
        ("vlsr", "v_lsr_kms", [9999.9, 9999.9, 12], [None, None, 12]),
        ("vlsr", "v_lsr_kms", [-99, -99, -40], [None, None, -40]),
        ("vlsr", "v_lsr_kms", [-99, -104, -40], [-99, -104, -40]),
        ("dist (kpc)", "distance_kpc", [99.9, 2, 3], [None, 2, 3]),
        ("dist (pc)", "distance_kpc", [999, 500, 700], [0.999, 0.5, 0.7]),
    ],
)
def test_a_placeholder_is_null_and_counted_but_a_likely_value_stays(label, column, cells, expected):
    rows, report = parse(f"l,b,{label}\n" + "\n".join(f"10,1,{cell}" for cell in cells), "hii")
    assert [row[column] for row in rows] == pytest.approx(expected)
    assert [int(note.split()[0]) for note in report.notes] == [expected.count(None)] * (None in expected)


def test_ranges_give_a_centre_and_extents_even_across_zero():
    row = first("lmin,lmax,bmin,bmax,vmin,vmax\n358,6,-1,1,10,34", "shell")
    assert (place(row), row["radius_arcmin"], row["v_lsr_kms"], row["v_exp_kms"]) == ((2, 0), 120, 22, 12)
    assert len(row["original"]) == 6


def test_a_giclas_name_is_no_position():
    rows, report = parse("name,l,b\nG 7-17,170,-25\nG99-47,200,-10\n")
    assert len(rows) == 2 and not report.notes


def test_aligned_labels_may_be_one_space_apart():
    row = first("id  l     b    vlsr vexp (km/s)\n7   110.5 -1.5 -48  11\n", "shell")
    assert (place(row), row["v_lsr_kms"], row["v_exp_kms"]) == ((110.5, -1.5), -48, 11)


def test_a_size_in_parsecs_needs_a_distance_which_the_whole_list_may_share(tmp_path):
    (tmp_path / "holes.csv").write_text("l,b,Diam_pc\n133.6,-31.3,500\n")

    def add(*words):
        command = ["lists", "add", str(tmp_path / "holes.csv"), "--kind", "shell", "--replace", *words]
        return CliRunner().invoke(hishells, [*command, "--catalog", str(tmp_path / "catalog")])

    assert "no radius (--distance KPC" in add().stderr
    assert all("Error: " in add("--distance", bad).stderr for bad in ("0", "nan", "far", "1,750", "3,2,1"))
    add("--distance", "859.4,30")
    [row] = Catalog(tmp_path / "catalog").rows("FROM reference_objects WHERE list = 'holes'")
    assert (row["radius_arcmin"], row["distance_error_kpc"]) == pytest.approx((1, 30), rel=1e-3)


# Distances

CONE_CENTRE = SkyCoord(84.3, 21.1, unit="deg")
CONE = SkyCoord([84.41, 84.22, 84.35, 84.12], [21.02, 21.31, 20.88, 21.13], unit="deg")


def cone(unit="deg", rows=4, **more):
    columns = {"ra": CONE.ra.deg, "dec": CONE.dec.deg, "dist": CONE.separation(CONE_CENTRE).to_value(unit).round(4)}
    lines = [(columns | more).keys(), *list(zip(*(columns | more).values(), strict=True))[:rows]]
    return "\n".join(",".join(map(str, line)) for line in lines)


def distances(rows):
    return [row["distance_kpc"] for row in rows]


@pytest.mark.parametrize("label", ["distance_gspphot", "r_med_geo", "rpgeo", "Distance (pc)"])
def test_a_distance_with_a_known_unit_comes_before_a_bare_one(label):
    assert distances(parse(cone(rows=2, **{label: [950, 2100, 1, 1]}))[0]) == pytest.approx([0.95, 2.1])


@pytest.mark.parametrize("unit", ["deg", "arcmin", "arcsec"])
@pytest.mark.parametrize("rows", [3, 4])
def test_the_angle_from_the_centre_of_a_cone_is_no_distance(unit, rows):
    objects, report = parse(cone(unit, rows))
    assert distances(objects) == [None] * rows
    assert "cone search" in report.notes[0] and "--use 'distance=dist:UNIT'" in report.notes[0]


@pytest.mark.parametrize("kpc", [[0.14, 0.15, 0.13, 0.16], [2, 2, 2, 2], [1.2, 8.5, 3.3, 11]])
def test_true_distances_in_a_small_field_are_kept(kpc):
    objects, report = parse(cone(dist=kpc, plx=[1.2 / distance for distance in kpc]))
    assert (distances(objects), report.notes) == (kpc, [])


@pytest.mark.parametrize(
    ("text", "cause"),
    [("l,b,parallax,dist\n10,1,0.4,0.21", "contradicts 'parallax'"), ("# dist: arcsec\nl,b,dist\n10,1,0.21", "angle")],
)
def test_a_bare_distance_that_the_file_contradicts_is_taken_only_on_request(text, cause):
    objects, report = parse(text)
    assert distances(objects) == [None] and cause in report.notes[0]
    assert distances(parse(text, "other", "distance=dist:kpc")[0]) == [0.21]


def test_a_bare_distance_nearer_than_any_star_is_refused():
    with pytest.raises(UserError, match=r"too small for kpc.*--use distance=\."):
        parse("l,b,dist\n10,1,0.00004\n80,2,0.0001")


@pytest.mark.parametrize("separator", [";", "\t"])
def test_a_point_may_mark_thousands_if_no_other_number_has_one(separator):
    with pytest.raises(UserError, match=r"1\.850, which may be thousands"):
        parse("RA;Dec;Dist (pc)\n05 34 32;+22 00 52;1.850\n06 17 00;+22 34 00;760".replace(";", separator))


@pytest.mark.parametrize(
    "text",
    [
        "RA,Dec,Radius (arcsec)\n05 34 32,+22 00 52,120.000",
        "RA;Dec;Radius (arcsec)\n05 34 31.9;+22 00 52;120.000",
        "l;b;Radius (arcsec)\n184.558;5.784;120.000",
        "l;b;Radius (arcsec)\n184,558;5,784;120,000",
    ],
)
def test_three_decimals_are_a_fraction_where_the_table_shows_its_decimal_mark(text):
    assert first(text)["radius_arcmin"] == pytest.approx(2)


# Sizes as lengths. At 3.438 kpc, a parsec is an arcminute.


@pytest.mark.parametrize(
    ("kind", "labels", "cells", "radius_arcmin", "how"),
    [
        ("hii", "Size(pc)", "6", 6, "radius in pc (assumed)"),
        ("snr", "Linear size (pc)", "6", 3, "diameter in pc (assumed)"),
        ("snr", "D (pc)", "6", 3, "diameter in pc"),
        ("shell", "R_pc", "6", 6, "radius in pc"),
        ("shell", "Rsh (pc)", "6", 6, "radius in pc"),
        ("shell", "Dmaj (pc),Dmin (pc)", "18,8", 6, "diameter in pc"),
        ("shell", "Maj [pc],Min [pc]", "18,8", 6, "diameter in pc"),
        ("shell", "smaj (pc),smin (pc)", "9,4", 6, "radius in pc"),
        ("shell", "Rmaj (arcmin),Rmin (arcmin)", "9,4", 6, "radius in arcmin"),
        ("hii", "a (pc),b (pc)", "9,4", 6, "radius in pc (assumed)"),
        ("hii", "FWHM (arcmin)", "12", 6, "diameter in arcmin"),
        ("snr", "theta (arcmin)", "12", 6, "diameter in arcmin (assumed)"),
        ("other", "tidal_radius (pc)", "6", 6, "radius in pc"),
        ("shell", "Diam (pc),Dmin (kpc)", "12,3", 6, "diameter in pc"),
    ],
)
def test_any_usual_label_gives_a_size_and_says_how(kind, labels, cells, radius_arcmin, how):
    [row], report = parse(f"{labels},GLON,GLAT,d (kpc)\n{cells},10,1,3.438", kind)
    assert (row["radius_arcmin"], row["distance_kpc"]) == pytest.approx((radius_arcmin, 3.438), rel=1e-3)
    assert report.columns["size"].endswith((f"[{how}]", f"[{how}, at the row's distance]"))


@pytest.mark.parametrize(
    ("labels", "cells", "note"),
    [
        ("Size (pc),Dist", "6,2", "whether it is a radius or a diameter"),
        ("R (pc),Dist", "7400,2", "too large for the distances"),
        ("D (pc),Dist", "2000,2", "too large for the distances"),
        ("R (kpc),Dist", "0.5,8", ""),
        ("d (pc)", "2000", ""),
        ("a,smaj", "3,4", ""),
        ("FWHM,theta (deg)", "3,4", ""),
    ],
)
def test_a_length_that_may_be_something_else_is_no_size(labels, cells, note):
    [row], report = parse(f"l,b,{labels}\n10,1,{cells}", "shell")
    assert row["radius_arcmin"] is None
    assert [note in text for text in report.notes] == [True] * bool(note)


def test_neither_a_latitude_nor_an_error_ellipse_is_an_axis(tmp_path):
    assert first("ra,dec,l (deg),b (deg),Maj (deg)\n302.559,36.176,73.4,1.5,1", "shell")["radius_arcmin"] == 30
    error = Column([2.0], unit=u.arcsec, description="Semi-major axis of the error ellipse")
    Table({"GLON": [50.0], "GLAT": [3.0], "a": error}).write(tmp_path / "a.ecsv")
    assert read_list(tmp_path / "a.ecsv", Choices("hii"))[0]["radius_arcmin"].to_pylist() == [None]


# Names


@pytest.mark.parametrize(
    ("label", "cells", "names"),
    [
        ("ID", "7,7,8,9,10", ["G000.000+01.000", "G001.000+01.000"]),
        ("Object", "Cyg OB2,Cyg OB2,Cyg OB2,Cep OB4", ["G000.000+01.000", "G001.000+01.000"]),
        ("Object", "W3,W3,W4,W5,W49", ["W3", "W3"]),
        ("ID", "7,8,9", ["7", "8"]),
    ],
)
def test_a_column_that_names_groups_gives_no_names(label, cells, names):
    text = f"l,b,{label}\n" + "\n".join(f"{row},1,{cell}" for row, cell in enumerate(cells.split(",")))
    objects, report = parse(text)
    assert [row["name"] for row in objects[:2]] == names
    assert [f"--use 'name={label}'" in note for note in report.notes] == [True] * names[0].startswith("G")
    assert first(text, "other", f"name={label}")["name"] == cells.split(",")[0]


def test_a_groups_number_fills_no_gap_in_the_names_but_one_object_may_have_two_rows():
    rows, _ = parse("l,b,ID,Name\n5,1,3,W28\n5,1,3,W28\n6,1,3,")
    assert [row["name"] for row in rows] == ["W28", "W28", "G006.000+01.000"]


# What other columns say, and values that cannot be


@pytest.mark.parametrize(
    ("labels", "rows", "kpc"),
    [
        ("dist,unit", ["17,pc", "40,pc"], [0.017, 0.04]),
        ("dist,err,unit", ["850,9,pc", "2.5,0.1,kpc"], [0.85, 2.5]),
        ("Dist_unit,mag,Distance", ["Mpc,9,7.5", ",8,0.8"], [7500, 800]),
        ("Dist,flux,unit", ["2,5,Jy", "3,6,Jy"], [2, 3]),
    ],
)
def test_a_column_of_units_gives_the_unit(labels, rows, kpc):
    objects, _ = parse(f"l,b,{labels}\n10,1,{rows[0]}\n20,2,{rows[1]}")
    assert distances(objects) == pytest.approx(kpc)


def test_a_column_of_units_or_frames_overrides_what_is_usual_for_the_kind():
    row = first("l,b,Size,Size_unit,Vel,Frame\n10,1,7,arcmin,30,Heliocentric", "hii")
    assert (row["radius_arcmin"], row["v_lsr_kms"]) == (7, None)


@pytest.mark.parametrize("label", ["Dist", "Dist (pc)"])
def test_beside_whole_hundreds_a_point_may_mark_thousands_whatever_other_columns_have(label):
    with pytest.raises(UserError, match=r"1\.850, which may be thousands"):
        parse(f"l,b,{label}\n10.5,1.25,1.850\n20,1,2.100\n30,2,760")


@pytest.mark.parametrize(
    ("kind", "cells", "fault"), [("hii", "Radius\n10,1,0.08", "small"), ("snr", "Diam\n10,1,9000", "large")]
)
def test_a_bare_size_that_cannot_be_in_the_usual_unit_is_refused(kind, cells, fault):
    with pytest.raises(UserError, match=f"no unit, and is too {fault}"):
        parse(f"l,b,{cells}", kind)


def test_no_object_is_larger_than_the_sky():
    rows, report = parse("l,b,Radius (deg)\n10,1,2\n20,1,250", "shell")
    assert [row["radius_arcmin"] for row in rows] == [120, None] and "larger than the sky" in report.notes[0]


@pytest.mark.parametrize(
    ("remark", "epochs"),
    [("", "1995 2003"), ("", "1990.0 1990.0"), ("", "1950-03-02 1997-01-01"), ("# measured at epoch 1995", "- -")],
)
def test_the_date_of_an_observation_is_no_equinox(remark, epochs):
    rows = "".join(f"302.55914,36.17641,{epoch}\n" for epoch in epochs.split())
    assert place(first(f"{remark}\nRA,Dec,Epoch\n{rows}")) == WR_134


@pytest.mark.parametrize(("remark", "epoch"), [("", "1950.0"), ("", "B1950"), ("# epoch 1950.", "")])
def test_an_epoch_of_1950_is_an_equinox(remark, epoch):
    assert place(first(f"{remark}\nRA,Dec,Epoch\n302.0900,36.0277,{epoch}")) == WR_134


def test_a_value_whose_flag_column_marks_it_as_a_limit_is_left_empty():
    rows, report = parse("name,l,b,l_Dist,Dist,l_Diam,Diam\nA,10,1,>=,2,~,30\nB,20,1,,3,<,8\nC,30,1,<,,,6", "snr")
    assert [(row["distance_kpc"], row["radius_arcmin"]) for row in rows] == [(None, 15), (3, None), (None, 3)]
    assert [note.rpartition(": ")[2] for note in report.notes] == ["A (>2)", "B (<8)"]


def test_neither_a_percentage_nor_a_logarithm_is_taken_for_the_value():
    row = first("l,b,Dist,e_Dist (%),log Diam (arcmin)\n10,1,2,15,1.3", "shell")
    assert (row["distance_kpc"], row["distance_error_kpc"], row["radius_arcmin"]) == (2, None, None)


def test_a_negative_number_may_have_a_mark_for_thousands():
    with pytest.raises(UserError, match="may be thousands"):
        parse("l;b;VLSR (m/s)\n10,5;1,5;-12.340", "hii")
