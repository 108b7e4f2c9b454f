//! Builds HTML in which only the program's own literals can be markup.

use std::fmt;

use crate::render::escape_controls;

pub(super) struct Element {
    tag: &'static str,
    attributes: String,
    content: String,
}

/// Takes a tag, then any classes after dots, as in `p.note`.
pub(super) fn element(selector: &'static str) -> Element {
    let (tag, classes) = selector.split_once('.').unwrap_or((selector, ""));
    let element = Element { tag, attributes: String::new(), content: String::new() };
    if classes.is_empty() { element } else { element.set("class", classes.replace('.', " ")) }
}

impl Element {
    pub(super) fn set(mut self, name: &'static str, value: impl AsRef<str>) -> Self {
        let value = escape_controls(value.as_ref(), &[]);
        let value = html_escape::encode_double_quoted_attribute(&value);
        self.attributes.extend([" ", name, "=\"", &value, "\""]);
        self
    }

    pub(super) fn text(mut self, text: impl AsRef<str>) -> Self {
        html_escape::encode_text_to_string(
            escape_controls(text.as_ref(), &['\n']),
            &mut self.content,
        );
        self
    }

    pub(super) fn child(self, child: Element) -> Self {
        self.children([child])
    }

    pub(super) fn children(mut self, children: impl IntoIterator<Item = Element>) -> Self {
        self.content.extend(children.into_iter().map(|child| child.to_string()));
        self
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { tag, attributes, content } = self;
        write!(f, "<{tag}{attributes}>")?;
        if *tag == "input" { Ok(()) } else { write!(f, "{content}</{tag}>") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_and_values_are_no_markup() {
        let text = "\"></a><b>&\u{202e}";
        assert_eq!(
            element("a.x.y").set("title", text).text(text).to_string(),
            "<a class=\"x y\" title=\"&quot;&gt;&lt;/a&gt;&lt;b&gt;&amp;\\u202e\">\
             \"&gt;&lt;/a&gt;&lt;b&gt;&amp;\\u202e</a>"
        );
    }
}
