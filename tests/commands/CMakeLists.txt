swav_test(commands LINK swav::tiny_run swav::commands swav::test_pictures)
# The program finds its recipes beside itself, and so must this one.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/configs ${PROJECT_BINARY_DIR}/tests/recipes SYMBOLIC)
