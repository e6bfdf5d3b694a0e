"""Work that ends while the app is closing, when its screens and widgets have gone."""

from tests.catalog.builders import add_objects
from tests.tui.driving import sitting


async def test_a_change_that_is_seen_as_the_app_closes_is_passed_over(catalog):
    async with sitting(catalog) as app:
        await app.app.look_again()
    before = app.app.contents
    add_objects(catalog, "stars", l_deg=[136.1], b_deg=[1.1])
    assert not app.app.screen_stack
    await app.app.look_again()
    assert app.app.contents == before


async def test_each_screen_can_finish_its_work_without_its_widgets(catalog):
    frames = []
    async with sitting(catalog) as app:
        for key in "1234":
            await app.press(key)
            frames.append(app.app.frame)
        add_objects(catalog, "stars", l_deg=[136.1], b_deg=[1.1])
        await app.app.look_again()
        for frame in frames:
            await frame.remove_children()
            frame.follow()
            await frame.catch_up_or_say()
            frame.say("too late")
    assert [frame.message for frame in frames] == ["too late"] * 4
