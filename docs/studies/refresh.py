"""Regenerate the tables of the two study pages from the results in this directory."""

from pathlib import Path

from coffea_jetsym.studies import images_report, jrm_report
from coffea_jetsym.studies.formatting import render_markdown
from coffea_jetsym.studies.results import read_results

RESULTS_DIRECTORY, TABLE_MARKER = Path(__file__).parent, "<!-- tables -->"

for name, report in (("jrm", jrm_report), ("images", images_report)):
    page_path = RESULTS_DIRECTORY.parent / f"study-{name}.md"
    before, _, after = page_path.read_text("utf-8").split(TABLE_MARKER)
    tables = render_markdown(report.create_table_sections(read_results(RESULTS_DIRECTORY / f"{name}.jsonl")))
    page_path.write_text(f"{before}{TABLE_MARKER}\n{tables}{TABLE_MARKER}{after}", "utf-8")
