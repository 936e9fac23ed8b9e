// Takes the README's picture: node tests/picture.js

import { test } from "node:test";
import { button, read, region, shows } from "./browser.js";
import { Shop } from "./shop.js";

const BILLING = `from decimal import Decimal


def refund(order, amount):
    if amount > order.paid:
        raise ValueError("more than was paid")
    return order.paid - amount
`;
const TESTS = `import unittest
from types import SimpleNamespace as Order
from billing import refund


class RefundTest(unittest.TestCase):
    def test_whole(self):
        self.assertEqual(refund(Order(paid=50), 50), 0)

    def test_part(self):
        self.assertEqual(refund(Order(paid=50), 20), 30)
`;

test("the picture", async (t) => {
  const shop = new Shop();
  t.after(() => shop.close());
  const files = { "billing.py": BILLING, "test_billing.py": TESTS, ".gitignore": "*.pyc\n" };
  await shop.init(files, "python3 -m unittest");
  await shop.serve();
  const landed = await shop.propose("gemini-1", "Describe the refund rules");
  await shop.sh(`lonca approve ${landed}; lonca change ${landed} --wait`);
  await shop.propose("codex-2", "Cache the catalog", { "test_catalog.py": "import redis_cache\n" });
  await shop.hire("claude-1", "--task", "Keep a fee of 2% on partial refunds");
  const change = await shop.propose("claude-1", "Keep a fee on partial refunds", {
    "billing.py": BILLING.replace(
      "    return order.paid - amount",
      '    fee = amount * Decimal("0.02") if amount < order.paid else 0\n    return order.paid - amount + fee',
    ),
    "test_billing.py": TESTS.replace(
      "Equal(refund(Order(paid=50), 20)",
      "Greater(refund(Order(paid=50), 20)",
    ),
  });
  await shop.propose("codex-1", "Require Python 3.11", { "pyproject.toml": "[project]\n" });
  await shop.propose("claude-2", "Log failed searches");
  await shop.propose("gemini-2", "Reject empty ids in the cart");

  const page = await read(shop.link, change);
  await page.setViewportSize({ width: 1440, height: 1100 });
  await shows(region(page, "Evidence"), "passed");
  await page.locator(".requests .busy").first().waitFor({ state: "detached" });
  await page.reload();
  await button(region(page, "billing.py"), "Comment on line 7").click();
  await page.keyboard.type("Round the fee to whole cents, and test for the exact amount.");
  await button(page, "Done").click();
  await page.locator("h1").click();
  await page.screenshot({ path: `${import.meta.dirname}/../../../docs/review.png` });
});
