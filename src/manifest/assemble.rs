//! Makes new [`Manifests`] of some files that were read before, without parsing them again.

use super::{Manifests, Record};

impl Manifests {
    /// How many files were read, which is the number that the next one gets.
    pub fn file_count(&self) -> usize {
        self.files.len()
    }

    /// Whether the file with this number has a list of one kind, such as an empty `PodList`.
    pub fn has_list_of_kind(&self, file: usize) -> bool {
        !self.files[file].listed_kinds.is_empty()
    }

    /// Adds every file of `other`.
    pub fn append(&mut self, other: &Self) {
        let files: Vec<usize> = (0..other.files.len()).collect();
        self.append_files(other, &files);
    }

    /// Adds the files of `other` that have these numbers, in the order in which they were read.
    /// Their objects keep their lines, and [`Self::documents`] gives them as JSON.
    pub fn append_files(&mut self, other: &Self, files: &[usize]) {
        let mut new_numbers = vec![None; other.files.len()];
        for &number in files {
            let file = &other.files[number];
            new_numbers[number] = Some(self.files.len() as u32);
            self.files.push(file.clone());
            for (group, kind) in &file.listed_kinds {
                self.table_position(group, kind);
            }
        }
        for ((group, kind), &other_position) in &other.kinds {
            let other_table = &other.tables[other_position];
            for record in &other_table.records {
                let Some(file) = new_numbers[record.file as usize] else { continue };
                let position = self.table_position(group, kind);
                let store = &mut self.tables[position].store;
                let json = other_table.store.with(record.json, |json| store.put(json));
                let record = Record { file, json, is_replaced: false, ..record.clone() };
                self.add_record(position, record);
            }
        }
    }
}
