"""Run `python -m dashboards.generator` in the checkout to bring the generated files up to date."""

from dashboards.generator.files import generated

for path, text in generated().items():
    path.write_text(text)
