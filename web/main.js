// The chat page, from first paint to an open conversation.
import { showDisclosure } from "./account/disclosure.js";
import { askToEnter, isResetLink } from "./account/entry.js";
import { leave, loadPerson, takeFarewell, updatePerson } from "./account/session.js";
import { Chat } from "./chat/chat.js";
import { startMenu } from "./chat/menu.js";
import { checkServer, untilItWorks } from "./chat/readiness.js";
import { mention } from "./chat/status-line.js";
import { api } from "./common/api.js";
import { startDialogs } from "./common/dialogs.js";
import { phrase, translatePage } from "./common/language.js";
import { tabStorage } from "./common/storage.js";
import { startSwitches } from "./common/switches.js";
import { adoptCountry, startHelp } from "./panels/help.js";
import { startMemory } from "./panels/memory.js";
import { adoptPlan, GUEST_PLAN, startSafetyPlan } from "./panels/safety-plan.js";
import { startSettings } from "./panels/settings.js";

// Help comes first: it must work with no account and no server.
startDialogs();
translatePage();
startSwitches();
startHelp();
startSafetyPlan();

const server = (await checkServer()) ?? (await untilItWorks(() => api.get("/status")));
showDisclosure(server);

const farewell = takeFarewell();
let entry = { minor: false };
// Asking after a farewell, whatever the server says, keeps a refused socket from reloading in a loop.
if (farewell || !server.signed_in || isResetLink()) {
  tabStorage.clear({ except: [GUEST_PLAN, "country"] });
  if (farewell) mention(() => phrase(`farewell.${farewell}`));
  entry = await askToEnter(server);
}

addEventListener("hashchange", () => isResetLink() && location.reload());
await untilItWorks(loadPerson).catch(() => leave());
if (entry.minor) await updatePerson({ minor: true }).catch(() => mention(() => phrase("error.minor_not_saved")));

for (const part of document.querySelectorAll("[data-signed-in]")) part.hidden = false;
const chat = new Chat();
startMenu();
startMemory(chat);
startSettings();
chat.start();
adoptPlan();
adoptCountry();
