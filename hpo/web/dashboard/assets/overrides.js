// Runs before optuna-dashboard's bundle, and corrects its requests and error handling.
{
  const sendRequest = window.fetch;
  // By study ID. The page caches trials by ID, and SQLite gives a deleted study's ID to the next.
  const identities = new Map();
  const neverSettles = new Promise(() => {}); // keeps the page from acting on a response

  const showAlert = (popover, ...content) => {
    document.getElementById("hpo-alert")?.remove();
    const attributes = { id: "hpo-alert", role: "alert", popover };
    const alert = Object.assign(document.createElement("div"), attributes);
    alert.append(...content);
    document.body.appendChild(alert).showPopover();
  };

  const showMissingStudy = (reason) => {
    const attributes = { href: "/dashboard", textContent: "Show all studies" };
    document.getElementById("dashboard").hidden = true;
    showAlert("manual", `${reason} `, Object.assign(document.createElement("a"), attributes));
  };

  const recordIdentity = (studyId, identity) => {
    if (!identity?.startsWith(identities.get(studyId) ?? "")) location.reload();
    identities.set(studyId, identity);
  };

  window.fetch = async (url, options = {}) => {
    const [isStudyRequest, studyId, route] = /\/api\/studies(?:\/(\d+))?([^?]*)/.exec(url) ?? [];
    if (!isStudyRequest) return sendRequest(url, options);

    const headers = { ...options.headers, "Hpo-Study-Identity": identities.get(studyId) ?? "" };
    let { body } = options;
    if (route === "/rename") {
      // The dialog copies its input into its state after a delay, and keeps it between studies.
      const input = document.querySelector('[aria-labelledby="rename-study-dialog-title"] input');
      body = JSON.stringify({ study_name: input.value });
    }
    const response = await sendRequest(url, { ...options, headers, body });
    const content = await response.clone().json();

    if (response.status === 404) {
      showMissingStudy(content.reason);
      return neverSettles;
    }
    if (!response.ok) {
      // The page itself displays the reason for a note, and no other.
      if (options.method && !route.endsWith("/note")) showAlert("auto", content.reason);
    } else if (route === "/rename") {
      location.reload(); // the page would announce that it has deleted the study
      return neverSettles;
    } else if (content.identity) {
      recordIdentity(studyId, content.identity);
    } else {
      content.study_summaries?.forEach((study) => recordIdentity(`${study.study_id}`, study.identity));
    }
    return response;
  };
}
