//! The one way to build a corrected object.

use serde_json::{Value, json};

use super::{Edit, Step};

/// Makes the edits in a whole object. A removed field becomes an explicit null.
pub fn edit(object: &mut Value, edits: &[Edit]) {
    for edit in edits {
        if let Some(field) = edit.path.0.iter().try_fold(&mut *object, descend) {
            *field = edit.value.clone();
        }
    }
}

fn descend<'a>(value: &'a mut Value, step: &Step) -> Option<&'a mut Value> {
    match step {
        Step::Key(key) => {
            if !value.is_object() {
                *value = json!({});
            }
            Some(&mut value[key.as_str()])
        }
        Step::Index(index) => value.get_mut(index),
        Step::Named { name, .. } => {
            if !value.is_array() {
                *value = json!([]);
            }
            let list = value.as_array_mut()?;
            let index = list.iter().position(|element| element["name"] == name.as_str());
            let index = index.unwrap_or_else(|| {
                list.push(json!({ "name": name }));
                list.len() - 1
            });
            list.get_mut(index)
        }
    }
}
