//! Splits plain files into environments, each of which one cluster could take.
//!
//! Two files are *rivals* if each has its own version of one object. The folders that part two
//! rivals, such as `prod` and `staging`, are then never in one environment. What has no rival is in
//! every environment. Where several such choices are independent, as `cart/prod` or `cart/staging`
//! and `web/prod` or `web/staging` are, those of one name go together.

use std::ffi::OsStr;
use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};

/// Files that go to one cluster together.
#[derive(Clone, Default)]
struct Environment<'a> {
    /// The name of the outermost folder or file that was chosen over a rival.
    name: Option<&'a OsStr>,
    files: Vec<usize>,
}

/// A file or a folder within a folder, or all the files of a folder that has folders too.
struct Child<'a> {
    name: &'a OsStr,
    files: Vec<usize>,
    /// How many leading parts the paths of the files share.
    depth: usize,
}

/// The paths and the rivalries of all files, by their numbers.
struct Tree<'a> {
    path_parts: FxHashMap<usize, Vec<&'a OsStr>>,
    /// The contested objects that each file has a version of, by their positions among the rivals.
    contested: FxHashMap<usize, Vec<usize>>,
}

/// The numbers of the files of each environment. `files` gives each file's number and path, and
/// each entry of `rivals` lists the files that have a version of one object.
pub(super) fn split(files: &[(usize, &Path)], rivals: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let numbers: Vec<usize> = files.iter().map(|(number, _)| *number).collect();
    if rivals.is_empty() {
        return vec![numbers];
    }
    let path_parts = files.iter().map(|(number, path)| (*number, path.iter().collect())).collect();
    let mut contested: FxHashMap<usize, Vec<usize>> = FxHashMap::default();
    for (object, rival_files) in rivals.iter().enumerate() {
        for file in rival_files {
            contested.entry(*file).or_default().push(object);
        }
    }
    let environments = Tree { path_parts, contested }.environments(&numbers, 0);
    environments.into_iter().map(|environment| environment.files).collect()
}

impl<'a> Tree<'a> {
    /// The environments of files whose paths share their first `depth` parts.
    fn environments(&self, files: &[usize], depth: usize) -> Vec<Environment<'a>> {
        if files.len() == 1 || !files.iter().any(|file| self.contested.contains_key(file)) {
            return vec![Environment { name: None, files: files.into() }];
        }
        let children = self.children(files, depth);
        let objects: Vec<_> = children.iter().map(|child| self.contested_objects(child)).collect();
        let mut choices = Vec::new();
        for rivals in connected_groups(&objects) {
            let mut choice = Vec::new();
            for compatible in compatible_groups(&rivals, &objects) {
                let of_child = |&position: &usize| {
                    self.environments(&children[position].files, children[position].depth)
                };
                let mut environments = combine(compatible.iter().map(of_child).collect());
                if rivals.len() > 1 {
                    for environment in &mut environments {
                        environment.name = Some(children[compatible[0]].name);
                    }
                }
                choice.extend(environments);
            }
            choices.push(choice);
        }
        combine(choices)
    }

    fn children(&self, files: &[usize], depth: usize) -> Vec<Child<'a>> {
        let mut folders: Vec<Child<'a>> = Vec::new();
        let mut own_files = Vec::new();
        for &file in files {
            let parts = &self.path_parts[&file];
            let child = Child { name: parts[depth], files: vec![file], depth: depth + 1 };
            if parts.len() == depth + 1 {
                own_files.push(child);
            } else if let Some(folder) =
                folders.iter_mut().rfind(|folder| folder.name == child.name)
            {
                folder.files.push(file);
            } else {
                folders.push(child);
            }
        }
        if folders.is_empty() {
            return own_files;
        }
        if !own_files.is_empty() {
            let files = own_files.into_iter().flat_map(|child| child.files).collect();
            folders.insert(0, Child { name: OsStr::new("."), files, depth });
        }
        folders
    }

    fn contested_objects(&self, child: &Child<'_>) -> FxHashSet<usize> {
        child.files.iter().filter_map(|file| self.contested.get(file)).flatten().copied().collect()
    }
}

/// Groups the children that are rivals, directly or through others. `objects` has the contested
/// objects of each child, and a child is given by its position there.
fn connected_groups(objects: &[FxHashSet<usize>]) -> Vec<Vec<usize>> {
    let mut holders: FxHashMap<usize, Vec<usize>> = FxHashMap::default();
    for (child, child_objects) in objects.iter().enumerate() {
        for object in child_objects {
            holders.entry(*object).or_default().push(child);
        }
    }
    let mut is_grouped = vec![false; objects.len()];
    let mut groups = Vec::new();
    for first in 0..objects.len() {
        let mut group = Vec::new();
        let mut pending = vec![first];
        while let Some(child) = pending.pop() {
            if std::mem::replace(&mut is_grouped[child], true) {
                continue;
            }
            group.push(child);
            for object in &objects[child] {
                pending.extend(holders.remove(object).unwrap_or_default());
            }
        }
        if !group.is_empty() {
            group.sort_unstable();
            groups.push(group);
        }
    }
    groups
}

/// Puts each of the children in the first group in which it has no rival.
fn compatible_groups(children: &[usize], objects: &[FxHashSet<usize>]) -> Vec<Vec<usize>> {
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for &child in children {
        let has_no_rival = |group: &&mut Vec<usize>| {
            group.iter().all(|&member| objects[member].is_disjoint(&objects[child]))
        };
        match groups.iter_mut().find(has_no_rival) {
            Some(group) => group.push(child),
            None => groups.push(vec![child]),
        }
    }
    groups
}

/// Joins independent choices into as few environments as hold each alternative once. A choice with
/// too few alternatives repeats its first, so that no environment lacks what others refer to.
fn combine(mut choices: Vec<Vec<Environment<'_>>>) -> Vec<Environment<'_>> {
    let Some(widest) = (0..choices.len()).max_by_key(|&position| choices[position].len()) else {
        return Vec::new();
    };
    let mut combined = choices.swap_remove(widest);
    for choice in choices {
        let mut others: Vec<&Environment<'_>> = choice.iter().collect();
        let mut namesakes = Vec::new();
        for environment in &combined {
            let position = others.iter().position(|other| other.name == environment.name);
            namesakes.push(position.map(|position| others.remove(position)));
        }
        let mut others = others.into_iter();
        for (environment, namesake) in combined.iter_mut().zip(namesakes) {
            let partner = namesake.or_else(|| others.next()).unwrap_or(&choice[0]);
            environment.files.extend(&partner.files);
        }
    }
    combined
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each file is its path, a colon, and a letter for each of its objects.
    fn environments_of(files: &str) -> Vec<String> {
        let files: Vec<_> = files.split(' ').map(|file| file.split_once(':').unwrap()).collect();
        let paths: Vec<_> = files.iter().map(|(path, _)| Path::new(path)).enumerate().collect();
        let holders = |object: char| -> Vec<usize> {
            (0..files.len()).filter(|&number| files[number].1.contains(object)).collect()
        };
        let rivals: Vec<_> = ('a'..='z').map(holders).filter(|files| files.len() > 1).collect();
        let mut environments = Vec::new();
        for mut numbers in split(&paths, &rivals) {
            numbers.sort_unstable();
            let paths: Vec<_> = numbers.iter().map(|&number| files[number].0).collect();
            environments.push(paths.join(" "));
        }
        environments.sort();
        environments
    }

    #[test]
    fn each_version_of_an_object_is_judged_with_its_own_neighbours() {
        let rows: [(&str, &[&str]); 7] = [
            ("apps/web:a pdbs/web:b", &["apps/web pdbs/web"]),
            (
                "all/ns:n prod/pdb:b prod/web:a test/web:a",
                &["all/ns prod/pdb prod/web", "all/ns test/web"],
            ),
            ("pdb:b prod:a test:a", &["pdb prod", "pdb test"]),
            ("bundle:ab pdb:b web:a", &["bundle", "pdb web"]),
            ("pdb:b test/web:a web:a", &["pdb web", "test/web"]),
            (
                "apps/prod/x:a apps/test/x:a pdbs/dev/x:b pdbs/prod/x:b pdbs/test/x:b",
                &["apps/prod/x pdbs/dev/x", "apps/prod/x pdbs/prod/x", "apps/test/x pdbs/test/x"],
            ),
            ("eu/prod/x:a eu/test/x:a us/x:a", &["eu/prod/x", "eu/test/x", "us/x"]),
        ];
        for (files, expected) in rows {
            assert_eq!(environments_of(files), expected, "{files}");
        }
    }

    #[test]
    fn every_file_is_in_an_environment_and_none_is_beside_its_rival() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut files = Vec::new();
            for number in 0..random.usize(1..20) {
                let folders: String = (0..random.usize(..4))
                    .map(|_| format!("{}/", random.char('p'..='r')))
                    .collect();
                files.push((format!("{folders}{number}"), random.char('a'..='f')));
            }
            let texts: Vec<_> =
                files.iter().map(|(path, object)| format!("{path}:{object}")).collect();
            let environments = environments_of(&texts.join(" "));
            let holds =
                |environment: &str, path: &str| environment.split(' ').any(|own| own == path);
            for (path, object) in &files {
                let with_file: Vec<_> =
                    environments.iter().filter(|all| holds(all, path)).collect();
                assert!(!with_file.is_empty(), "seed {seed}: {path}");
                for (rival, _) in
                    files.iter().filter(|other| other.1 == *object && other.0 != *path)
                {
                    assert!(!with_file.iter().any(|all| holds(all, rival)), "seed {seed}: {path}");
                }
            }
        }
    }
}
