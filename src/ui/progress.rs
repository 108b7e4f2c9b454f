//! A live display of progress bars on stderr. In a pipe it shows nothing.

use std::time::Duration;

use console::{Alignment, Term, measure_text_width, pad_str, truncate_str};
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::{Stream, Ui, escape_controls, locked};
use crate::report::Tone;

const BAR_WIDTH: usize = 10;

/// Rows of progress bars, which are erased when this is dropped. Lines written through [`Ui`]
/// meanwhile appear above them.
pub struct ProgressDisplay {
    ui: Ui,
    bars: Vec<ProgressBar>,
}

/// One line of a [`ProgressDisplay`].
#[derive(Clone, Debug)]
pub struct Row {
    pub label: String,
    pub done: usize,
    /// With 0 the row has no bar.
    pub total: usize,
    /// What the row is waiting for.
    pub note: String,
    pub tone: Tone,
}

impl Ui {
    pub fn progress(&self) -> ProgressDisplay {
        *locked(&self.0.bars) = self.shows_progress().then(MultiProgress::new);
        ProgressDisplay { ui: self.clone(), bars: Vec::new() }
    }

    pub(super) fn clear_progress(&self) {
        if let Some(bars) = locked(&self.0.bars).take() {
            let _ = bars.clear();
            bars.set_draw_target(ProgressDrawTarget::hidden());
        }
    }
}

impl ProgressDisplay {
    /// Replaces what is shown. When the rows outnumber the terminal's lines, finished ones give way.
    pub fn update(&mut self, rows: &[Row]) {
        let Some(multi) = locked(&self.ui.0.bars).clone() else { return };
        let (height, width) = Term::stderr().size();
        let rows = fit(rows, usize::from(height).saturating_sub(2).max(2));
        self.resize(&multi, rows.len());

        let page = Stream::Stderr.page();
        let label_widths =
            rows.iter().map(|row| measure_text_width(&escape_controls(&row.label, &[])));
        let label_width = label_widths.max().unwrap_or(0).min(usize::from(width) * 2 / 5);
        let digits = rows.iter().map(|row| row.total).max().unwrap_or(0).to_string().len();
        let counted = style(&format!(
            "{{prefix}} {{bar:{BAR_WIDTH}}} {{pos:>{digits}}}/{{len:{digits}}} {{wide_msg}}"
        ));
        let plain = style("{prefix} {wide_msg}");
        for (bar, row) in self.bars.iter().zip(&rows) {
            let label = escape_controls(&row.label, &[]);
            let label = truncate_str(&label, label_width, "…");
            bar.set_style(if row.total == 0 { plain.clone() } else { counted.clone() });
            bar.set_prefix(pad_str(&label, label_width, Alignment::Left, None).into_owned());
            bar.update(|state| {
                state.set_len(row.total as u64);
                state.set_pos(row.done as u64);
            });
            let room = usize::from(width).saturating_sub(label_width + BAR_WIDTH + 2 * digits + 4);
            let note = escape_controls(&row.note, &[]);
            bar.set_message(page.paint(row.tone, &truncate_str(&note, room, "…")));
        }
    }

    /// Adds or removes bars until there are `count`.
    fn resize(&mut self, multi: &MultiProgress, count: usize) {
        for bar in self.bars.drain(count.min(self.bars.len())..) {
            multi.remove(&bar);
        }
        while self.bars.len() < count {
            let bar = multi.add(ProgressBar::no_length().with_style(style("")));
            // indicatif drops draws that come too fast, so the first bar's tick redraws them all.
            if self.bars.is_empty() {
                bar.enable_steady_tick(Duration::from_millis(100));
            }
            self.bars.push(bar);
        }
    }
}

impl Drop for ProgressDisplay {
    fn drop(&mut self) {
        self.ui.clear_progress();
    }
}

fn style(template: &str) -> ProgressStyle {
    let style = ProgressStyle::with_template(template);
    style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("█░")
}

/// At most `lines` rows in their own order, chosen by how much they need attention.
fn fit(rows: &[Row], lines: usize) -> Vec<Row> {
    if rows.len() <= lines {
        return rows.to_vec();
    }
    let mut chosen: Vec<_> = rows.iter().enumerate().collect();
    chosen.sort_by_key(|(_, row)| match row.tone {
        Tone::Bad => 0,
        Tone::Caution => 1,
        _ if row.total == 0 || row.done < row.total => 2,
        _ => 3,
    });
    let hidden = chosen.split_off(lines - 1);
    chosen.sort_by_key(|&(position, _)| position);
    let rest = Row {
        label: format!("and {} more", hidden.len()),
        done: hidden.iter().map(|(_, row)| row.done).sum(),
        total: hidden.iter().map(|(_, row)| row.total).sum(),
        note: String::new(),
        tone: Tone::Dim,
    };
    chosen.into_iter().map(|(_, row)| row.clone()).chain([rest]).collect()
}
