// Who is at the page. It asks for a login if it must.
import { api } from "../common/api.js";
import { byId } from "../common/dom.js";
import { explain } from "../common/language.js";
import { on } from "./page.js";

export async function whoIsHere() {
  if (!(await api.get("/status")).signed_in) {
    const form = byId("login");
    form.hidden = false;
    byId("name").focus();
    await new Promise((resolve) => {
      const logIn = () => api.post("/login", { name: byId("name").value.trim(), password: byId("password").value }).then(resolve);
      on(form, "submit", logIn, (error) => (byId("login-problem").textContent = explain(error)));
    });
    form.hidden = true;
    form.reset();
  }
  return api.get("/me");
}
