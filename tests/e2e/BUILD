python_test_utils(name="fixtures")

python_tests(
    # These run Pants on copies of the repository's own packages, which no import reveals.
    dependencies=["pants-plugins/pants_cuda", "tests/support", "//:test_subjects"],
    # The modules of one batch share a pantsd. Pants starts the batches in any order, so none may be
    # long, or the last would leave a core idle.
    batch_compatibility_tag="rest",
    overrides={
        (
            "test_backends.py",
            "test_cmake_habits.py",
            "test_downloads.py",
            "test_hermetic.py",
            "test_random_projects.py",
            "test_torch_projects.py",
            "test_torch_standin.py",
        ): {"batch_compatibility_tag": "projects"},
        (
            "test_matrix.py",
            "test_staged.py",
            "test_toolkit.py",
            "test_torch_modules.py",
            "test_wheels.py",
            "test_windows.py",
        ): {"batch_compatibility_tag": "platforms"},
        (
            "test_cmake.py",
            "test_cmake_cross.py",
            "test_examples.py",
            "test_locked_libraries.py",
            "test_origins.py",
            "test_runtimes.py",
            "test_thinned_headers.py",
            "test_torch.py",
            "test_whole_toolkit.py",
        ): {"batch_compatibility_tag": "libraries"},
        ("test_dependents.py", "test_develop.py"): {"batch_compatibility_tag": "uses"},
        # These need a Pants with settings of its own.
        (
            "test_gpu_tests.py",
            "test_installed_plugin.py",
            "test_release.py",
            "test_remote.py",
            "test_tested_wheel.py",
        ): {"batch_compatibility_tag": None},
    },
)
