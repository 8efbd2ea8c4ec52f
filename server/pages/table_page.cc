#include "server/pages/table_page.h"

#include "absl/strings/str_cat.h"
#include "server/pages/html.h"

namespace kiln {
namespace {

std::string CellHtml(const PageTable::Cell& cell) {
  std::string text = EscapeHtml(cell.text);
  if (!cell.link.empty())
    text = absl::StrCat("<a href=\"", EscapeHtml(cell.link), "\">", text, "</a>");
  return absl::StrCat(cell.is_fault ? "<td class=\"fault\">" : "<td>", text, "</td>");
}

std::string TableHtml(const PageTable& table) {
  std::string html = absl::StrCat("<h2>", EscapeHtml(table.title), "</h2>\n");
  if (table.rows.empty()) return html + "<p class=\"quiet\">None.</p>\n";
  html += "<table>\n<tr>";
  for (const std::string& column : table.columns) {
    absl::StrAppend(&html, "<th>", EscapeHtml(column), "</th>");
  }
  for (const auto& row : table.rows) {
    html += "</tr>\n<tr>";
    for (const PageTable::Cell& cell : row) html += CellHtml(cell);
  }
  return html + "</tr>\n</table>\n";
}

}  // namespace

std::string TablePage(absl::string_view title, absl::string_view summary,
                      absl::Span<const PageTable> tables) {
  std::string body = absl::StrCat("<main class=\"tables\">\n<h1>", EscapeHtml(title),
                                  "</h1>\n<p class=\"quiet\">", EscapeHtml(summary), "</p>\n");
  for (const PageTable& table : tables) body += TableHtml(table);
  return HtmlPage(title, "", body + "</main>\n");
}

}  // namespace kiln
