//! Draws a transcript as a terminal, in SVG.

const CELL_WIDTH: usize = 8;
const LINE_HEIGHT: usize = 18;
const MARGIN: usize = 16;

fn colour(line: &str) -> &'static str {
    match line.split(' ').next() {
        Some("$") => "#7ee787",
        Some("#") => "#8b949e",
        Some("error:") => "#ff7b72",
        Some("warning:" | "unknown:") => "#e3b341",
        _ => "#e6edf3",
    }
}

pub(crate) fn draw(transcript: &str) -> String {
    let rows: Vec<_> = transcript.lines().collect();
    let columns = rows.iter().map(|row| row.chars().count()).max().unwrap_or_default();
    let width = columns * CELL_WIDTH + 2 * MARGIN;
    let height = rows.len() * LINE_HEIGHT + 2 * MARGIN;
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">
<rect width="100%" height="100%" rx="8" fill="#0d1117"/>
<g font-family="Menlo, Consolas, DejaVu Sans Mono, monospace" font-size="13">
"##
    );
    for (number, row) in rows.iter().enumerate().filter(|(_, row)| !row.is_empty()) {
        let y = MARGIN + 13 + number * LINE_HEIGHT;
        let text = html_escape::encode_text(row);
        let colour = colour(row);
        svg += &format!(
            r#"<text x="{MARGIN}" y="{y}" fill="{colour}" xml:space="preserve">{text}</text>"#
        );
        svg.push('\n');
    }
    svg + "</g>\n</svg>\n"
}
