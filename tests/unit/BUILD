python_tests(
    sources=["**/test_*.py"],
    batch_compatibility_tag="unit",
    # Tests start sandbox tools by name and read locks and docs, which no import reveals.
    dependencies=["pants-plugins/pants_cuda", "tests/support", "//:test_subjects"],
)
