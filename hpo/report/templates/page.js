"use strict";
// On a phone, a swipe over a figure scrolls the page.
const touchScreen = matchMedia("(pointer: coarse), (max-width: 600px)");

const readEmbeddedJson = (container) => JSON.parse(container.querySelector("script").textContent);

function appendElement(parent, tag, text = "", properties = {}) {
  const element = parent.appendChild(document.createElement(tag));
  return Object.assign(element, { textContent: text }, properties);
}

const tabs = document.querySelectorAll("nav button");
tabs.forEach((tab, selectedIndex) => {
  tab.ariaPressed = selectedIndex === 0;
  tab.onclick = () => {
    tabs.forEach((other, index) => (other.ariaPressed = index === selectedIndex));
    const articles = document.querySelectorAll("article");
    articles.forEach((article, index) => (article.hidden = index !== selectedIndex));
    drawFigures();
  };
});
