//! A container image's reference, as far as it tells what runs.

use super::version::Version;

/// A container image's path and tag.
#[derive(Clone, Copy, Debug)]
pub struct Image<'a> {
    /// With the registry, and without the tag and the digest.
    path: &'a str,
    tag: Option<&'a str>,
}

impl<'a> Image<'a> {
    pub fn parse(reference: &'a str) -> Self {
        let named = reference.split_once('@').map_or(reference, |(named, _)| named);
        match named.rsplit_once(':') {
            // A colon before a slash belongs to the registry's port, and starts no tag.
            Some((path, tag)) if !tag.contains('/') => Self { path, tag: Some(tag) },
            _ => Self { path: named, tag: None },
        }
    }

    /// Whether the image's path ends in `name`. A mirror replaces the registry and any folders, so
    /// only the end counts.
    pub fn is(&self, name: &str) -> bool {
        self.path.strip_suffix(name).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'))
    }

    /// The version that the tag tells. A tag such as `v3` moves, and one such as `4821` is a
    /// build's number, so neither is a version.
    pub fn version(&self) -> Option<Version> {
        let numbers = self.tag?.split(['-', '+', '_']).next()?;
        if numbers.contains('.') { numbers.parse().ok() } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_is_known_by_the_end_of_its_path_and_its_version_by_its_tag() {
        for (reference, is_speaker, version) in [
            ("metallb/speaker", true, None),
            ("mirror.example.com:5000/quay/metallb/speaker", true, None),
            (
                "mirror.example.com:5000/metallb/speaker:v0.14.5-build.2@sha256:0a",
                true,
                Some("0.14.5"),
            ),
            ("metallb/speaker@sha256:0a", true, None),
            ("metallb/speaker:latest", true, None),
            ("metallb/speaker:v1", true, None),
            ("metallb/speaker:4821", true, None),
            ("not-metallb/speaker:1.2", false, Some("1.2")),
            ("metallb/speaker-exporter", false, None),
            ("metallb/speaker/exporter", false, None),
        ] {
            let image = Image::parse(reference);
            let found = image.version().map(|version| version.to_string());
            assert_eq!(
                (image.is("metallb/speaker"), found.as_deref()),
                (is_speaker, version),
                "{reference}"
            );
        }
    }
}
