//! The findings about the input itself.

crate::report::findings! {
    MANIFEST_INVALID = "manifest-invalid" {
        meaning: "A file in a folder is meant as a manifest, but kubectl or the server would refuse it. The other files were judged.",
        fix: "Correct the line that the finding names. If the file is never applied, list it in .safeopsignore.",
    }
    RENDER_FAILED = "render-failed" {
        meaning: "kubectl kustomize or helm template failed, so nothing of that folder was judged. The finding quotes the program's error.",
        fix: "Correct what the program names. If the folder is never deployed, list it in .safeopsignore.",
    }
    NOT_JUDGED = "not-judged" {
        meaning: "A part of the input was not judged. It needs the network, a plugin, values or a program that is absent, it stands for workloads that are kept elsewhere, or -n leaves it out.",
        fix: "Render it yourself and pipe it to -f -, as the finding says. To accept the gap, list its folder in .safeopsignore, or pass --allow not-judged.",
    }
}
