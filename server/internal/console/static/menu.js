/** @import { Page } from "./page.js" */
import { appPage, appsPage } from "./pages/apps.js";
import { auditPage } from "./pages/audit.js";
import { cachesPage } from "./pages/caches.js";
import { connectionsPage } from "./pages/connections.js";
import { daemonPage } from "./pages/daemon.js";
import { daemonsPage } from "./pages/daemons.js";
import { eventsPage } from "./pages/events.js";
import { instancesPage } from "./pages/instances.js";
import { locksPage } from "./pages/locks.js";
import { overviewPage } from "./pages/overview.js";
import { queuesPage } from "./pages/queues.js";
import { sessionsPage } from "./pages/sessions.js";
import { trafficPage } from "./pages/traffic.js";
import { route } from "./route.js";

/** @type {[heading: string, pages: Page[]][]} */
export const menu = [
  ["Watch", [overviewPage, trafficPage, connectionsPage]],
  ["Run", [instancesPage, appsPage, appPage, queuesPage, daemonsPage, daemonPage]],
  ["State", [locksPage, sessionsPage, cachesPage]],
  ["History", [eventsPage, auditPage]],
];

export const pages = menu.flatMap(([, some]) => some);

export const currentPage = () => pages.find(({ id }) => id === route().page) ?? overviewPage;
