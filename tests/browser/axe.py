from axe_playwright_python.sync_playwright import Axe


def run_axe(page):
    """`Axe` would send its half a megabyte of script again for each look at the same page."""
    return (Axe("null") if page.evaluate("'axe' in window") else Axe()).run(page)
