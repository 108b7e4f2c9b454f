//! The report of `-o markdown`, for a pull request comment or a job summary.

use rustc_hash::FxHashSet;

use super::paragraph::{self, Paragraph};
use super::prose::{self, Prose};
use super::{Page, escape_controls, text};
use crate::fix::ResolvedReport;
use crate::manifest::print;
use crate::report::{Block, Finding, Table};

pub(crate) fn report(resolved: &ResolvedReport) -> String {
    let report = &resolved.report;
    let mut blocks = vec![format!("## {}", escape(&resolved.verdict().replace('\n', " ")))];
    blocks.extend(prose(&text::tally(report)));
    for block in report.detail.body().iter() {
        match block {
            Block::Paragraph(text) => blocks.extend(prose(text)),
            Block::Table(rows) => blocks.push(table(rows)),
            Block::Tree(_) => {
                let mut page = Page::new(None, false);
                page.block(block);
                blocks.push(fenced("text", &page.finish()));
            }
        }
    }
    let mut shown = FxHashSet::default();
    for paragraph in paragraph::all(report) {
        blocks.extend(cause(resolved, &paragraph));
        for finding in paragraph.findings() {
            blocks.extend(fixes(resolved, finding, &mut shown));
        }
    }
    for advice in &report.epilogue {
        blocks.extend(markup(prose::of_advice(advice, &resolved.connection)));
    }
    blocks.join("\n\n") + "\n"
}

/// The heading, the message and the hint of a paragraph.
fn cause(resolved: &ResolvedReport, paragraph: &Paragraph<'_>) -> Vec<String> {
    let finding = paragraph.first;
    let mut title = escape(&paragraph.title());
    if !title.is_empty() {
        title.push(' ');
    }
    let mut blocks = vec![format!("### {}: {title}`{}`", finding.severity.name(), finding.id.name)];
    if let Some(location) = &finding.location
        && paragraph.others.is_empty()
    {
        blocks.push(format!("In {}", escape(&location.to_string())));
    }
    blocks.extend(prose(&finding.message));
    let objects = paragraph.object_lines();
    if !objects.is_empty() {
        blocks.extend(markup(vec![Prose::List(objects.iter().map(String::as_str).collect())]));
    }
    for list in paragraph.lists() {
        blocks.push(escape(&format!("{} {}", list.label, list.names)));
    }
    blocks.extend(markup(prose::of_advice(&paragraph.advice(), &resolved.connection)));
    blocks
}

/// `shown` holds the YAML that the report has printed so far, which is not printed again.
fn fixes(
    resolved: &ResolvedReport,
    finding: &Finding,
    shown: &mut FxHashSet<String>,
) -> Vec<String> {
    let mut blocks = Vec::new();
    for (fix, object_fix) in text::fixes_in_order(finding, &resolved.remediation) {
        let target = escape(&object_fix.target.to_string());
        let yaml = print::yaml(&object_fix.excerpt(fix));
        if shown.insert(yaml.clone()) {
            blocks.push(format!("**Fix:** {target}"));
            blocks.push(fenced("yaml", &yaml));
        } else {
            blocks.push(format!("**Fix:** {target}, as above"));
        }
        blocks.extend(object_fix.caveat().iter().flat_map(|caveat| prose(caveat)));
    }
    blocks
}

fn prose(text: &str) -> Vec<String> {
    markup(prose::parse(text))
}

fn markup(parts: Vec<Prose<'_>>) -> Vec<String> {
    let block = |part: Prose<'_>| match part {
        Prose::Paragraph(text) => escape(text),
        Prose::List(items) => {
            let lines: Vec<_> = items.iter().map(|item| format!("- {}", escape(item))).collect();
            lines.join("\n")
        }
        Prose::Verbatim(lines) => fenced("text", &lines),
        Prose::Commands(lines) => fenced("sh", &lines),
    };
    parts.into_iter().map(block).collect()
}

fn table(table: &Table) -> String {
    let row = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
    let header = table.header.iter().map(|title| escape(title)).collect();
    let mut lines = vec![row(header), row(vec!["---".into(); table.header.len()])];
    for cells in &table.rows {
        lines.push(row(cells.iter().map(|cell| escape(&cell.text)).collect()));
    }
    lines.join("\n")
}

/// The fence is longer than any run of backticks within it.
fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", escape_controls(text.trim_end(), &['\n']))
}

/// One line that shows as written: no markup, link, or mention of a person or an issue.
fn escape(text: &str) -> String {
    let text = escape_controls(text.trim_start(), &[]);
    let mut escaped = String::new();
    for (position, character) in html_escape::encode_text(&text).char_indices() {
        if "\\`*_[]|#~$".contains(character) || (position == 0 && "-+".contains(character)) {
            escaped.push('\\');
        }
        escaped.push(character);
        // GitHub and GitLab link `@name` and `#1` even after a backslash. A word joiner, which
        // has no width, prevents that.
        if "@#".contains(character) {
            escaped.push_str("&#8288;");
        }
    }
    escaped.replace("://", "\\://").replace("www.", "www\\.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_command_is_shown_as_one() {
        use crate::report::{Advice, Command, Connection};
        let advice = Advice::new("The webhook says:\n  needs-team: add a label\nTo see them:")
            .command(Command::kubectl(["get", "pods"]));
        assert_eq!(
            markup(prose::of_advice(&advice, &Connection::default())),
            [
                "The webhook says:",
                "```text\nneeds-team: add a label\n```",
                "To see them:",
                "```sh\nkubectl get pods\n```",
            ]
        );
    }

    #[test]
    fn outside_text_is_no_markup() {
        let text = "# <b>*a*</b> [x](http://y) @team |\x1b\n- `b`\n- www.c\n  ```\n---";
        assert_eq!(
            prose(text),
            [
                r"\#&#8288; &lt;b&gt;\*a\*&lt;/b&gt; \[x\](http\://y) @&#8288;team \|\\u001b",
                "- \\`b\\`\n- www\\.c",
                "````text\n```\n````",
                r"\---",
            ]
        );
    }
}
