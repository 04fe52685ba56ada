"""Models that an analyst might fit to real tables, chosen for realism and difficulty and not by any result."""

import numpy as np
import pandas as pd

from benchmarks.sweep.case import Case


def with_dates(table: pd.DataFrame) -> pd.DataFrame:
    """The table with its `date` as the `day` and the `second` since 1970."""
    day = (pd.to_datetime(table["date"]) - pd.Timestamp("1970-01-01")).dt.days
    return table.assign(day=day, second=day * 86400.0)


GAUSSIAN = [
    Case("life-by-continent", "gapminder/gapminder", "lifeExp ~ year*continent"),
    Case("life-by-raw-money", "gapminder/gapminder", "lifeExp ~ gdpPercap*year + pop + I(gdpPercap**2)"),
    Case("us-population", "carData/USPop", "population ~ year + I(year**2)"),
    Case("quake-surface", "datasets/quakes", "depth ~ lat*long + I(lat**2) + I(long**2)"),
    Case(
        "wage-own-square",
        "AER/CPS1985",
        "log(wage) ~ education + experience + square + gender + union",
        prepare=lambda d: d.assign(square=d.experience**2),
    ),
    Case("house-dollars", "AER/HousePrices", "price ~ lotsize*bedrooms + bathrooms + stories + aircon + prefer"),
    Case("school-income-cubic", "AER/CASchools", "read ~ income + I(income**2) + I(income**3) + english + expenditure"),
    Case("consumption", "AER/USMacroG", "consumption ~ dpi + gdp + population + cpi"),
    Case("consumption-no-intercept", "AER/USMacroG", "consumption ~ 0 + dpi + government"),
    Case("mileage", "ISLR/Auto", "mpg ~ weight*year + horsepower + I(horsepower**2) + C(origin)"),
    Case("card-balance", "ISLR/Credit", "Balance ~ Income + Limit + Rating + Student + Cards + Age"),
    Case("applications", "ISLR/College", "Apps ~ Accept + Enroll + F_Undergrad + Private*Outstate + Expend"),
    Case("population-by-day", "ggplot2/economics", "pop ~ day + I(day**2) + I(day**3)", prepare=with_dates),
    Case("spending-by-second", "ggplot2/economics", "log(pce) ~ second*psavert", prepare=with_dates),
    Case("county-totals", "ggplot2/midwest", "popadults ~ poptotal + popblack + popasian + state"),
    Case("boston", "MASS/Boston", "medv ~ crim + zn + chas + nox + rm*lstat + dis + rad + tax + ptratio"),
    Case("crab-widths", "MASS/crabs", "CW ~ CL*sp + FL + RW + BD"),
    Case("salaries", "carData/Salaries", "salary ~ rank + discipline + yrs_since_phd*yrs_service + sex"),
    Case("pine-growth", "datasets/Loblolly", "height ~ age + I(age**2) + I(age**3)"),
    Case(
        "air-passengers",
        "datasets/AirPassengers",
        "log(value) ~ time + I(time**2) + sin(2*np.pi*time) + cos(2*np.pi*time)",
    ),
    Case("warming", "dslabs/temp_carbon", "temp_anomaly ~ year + I(year**2) + I(year**3)"),
    Case("penguin-cell-means", "palmerpenguins/penguins", "body_mass_g ~ 0 + species + flipper_length_mm + sex + year"),
    Case(
        "lean-mass-own-product",
        "DAAG/ais",
        "lbm ~ wt + pcBfat + product + sex",
        prepare=lambda d: d.assign(product=d.wt * d.pcBfat),
    ),
    Case(
        "rare-house-types", "openintro/ames", "price ~ area*Year_Built + Lot_Area + Street + Lot_Config + C(Bldg_Type)"
    ),
    Case("carbon-log-link", "dslabs/temp_carbon", "carbon_emissions ~ year + I(year**2)", "gaussian", "log"),
]

SPREAD = [
    Case(
        "chick-spread",
        "datasets/ChickWeight",
        "weight ~ Time*C(Diet) + I(Time**2)",
        formulas={"sigma": "~ Time + I(Time**2)"},
    ),
    Case(
        "life-spread", "gapminder/gapminder", "lifeExp ~ log(gdpPercap) + year", formulas={"sigma": "~ year*continent"}
    ),
    Case("diamond-spread", "ggplot2/diamonds", "price ~ carat + I(carat**2)", formulas={"sigma": "~ log(carat)"}),
    Case("crash-helmet", "MASS/mcycle", "accel ~ times + I(times**2)", formulas={"sigma": "~ times + I(times**2)"}),
    Case(
        "house-shape",
        "AER/HousePrices",
        "price ~ lotsize + bathrooms + aircon",
        "gamma",
        formulas={"shape": "~ lotsize"},
    ),
]

HEAVY_TAILED = [
    Case("swapped-weights", "carData/Davis", "weight ~ repwt*sex", "student_t"),
    Case("executive-pay", "wooldridge/ceosal1", "salary ~ sales + roe + finance + utility", "student_t"),
    Case("sales-volume", "ggplot2/txhousing", "volume ~ sales*date + listings", "student_t"),
    Case("diamond-dimensions", "ggplot2/diamonds", "carat ~ x + I(x**2) + I(x**3) + depth", "student_t"),
    Case("town-crime", "MASS/Boston", "crim ~ rad + tax + lstat + dis", "student_t"),
]

POSITIVE = [
    Case("diamond-prices", "ggplot2/diamonds", "price ~ log(carat) + cut + color + clarity", "lognormal"),
    Case(
        "weekly-wages",
        "AER/CPS1988",
        "wage ~ education*experience + I(experience**2) + I(experience**3) + ethnicity",
        "lognormal",
    ),
    Case("national-income", "gapminder/gapminder", "gdpPercap ~ year*continent + pop", "lognormal"),
    Case("urine-cubic", "MASS/GAGurine", "GAG ~ Age + I(Age**2) + I(Age**3)", "lognormal"),
    Case("journal-subscriptions", "AER/Journals", "subs ~ price + citations + pages + foundingyear", "lognormal"),
    Case(
        "batting-salaries",
        "ISLR/Hitters",
        "Salary ~ Hits + AtBat + Years + I(Years**2) + CHits + CAtBat + CRuns",
        "gamma",
    ),
    Case("house-years", "openintro/ames", "price ~ area + I(area**2) + Year_Built*Yr_Sold + Lot_Area", "gamma"),
    Case("assay", "datasets/DNase", "density ~ log(conc) + I(log(conc)**2) + I(log(conc)**3)", "gamma"),
    Case("assay-inverse-link", "datasets/DNase", "density ~ I(1/conc)", "gamma", "inverse"),
    Case("cat-hearts", "MASS/cats", "Hwt ~ Bwt*Sex", "gamma", "identity"),
    Case("infant-deaths", "carData/UN", "infantMortality ~ ppgdp + I(ppgdp**2) + fertility + pctUrban", "gamma"),
    Case("violent-crime", "AER/Guns", "violent ~ year*law + income + density + prisoners", "gamma"),
    Case("ozone", "datasets/airquality", "Ozone ~ Temp*Wind + Solar_R", "inverse_gaussian"),
    Case("hospital-stays", "COUNT/medpar", "los ~ hmo + white + age80 + C(type)", "inverse_gaussian"),
    Case("hourly-wages", "carData/SLID", "wages ~ age + I(age**2) + education*sex + language", "inverse_gaussian"),
    Case("chick-growth", "datasets/ChickWeight", "weight ~ Time*C(Diet) + I(Time**2)", "inverse_gaussian"),
]

PROPORTIONS = [
    Case(
        "graduates", "ggplot2/midwest", "I(percollege/100) ~ popdensity + poptotal + percbelowpoverty + state", "beta"
    ),
    Case(
        "saving-rate",
        "ggplot2/economics",
        "I(psavert/100) ~ day + I(day**2) + I(day**3) + unemploy",
        "beta",
        prepare=with_dates,
    ),
    Case("body-fat", "DAAG/ais", "I(pcBfat/100) ~ ssf*sex + ht + wt", "beta", "probit"),
    Case(
        "employment-rate", "AER/Fatalities", "I(emppop/100) ~ year*unemp + income", "beta", formulas={"phi": "~ income"}
    ),
]

BINARY = [
    Case("arrests", "carData/Arrests", "released ~ colour*year + employed + citizen + checks", "bernoulli"),
    Case(
        "swiss-labour", "AER/SwissLabor", "participation ~ income + age + I(age**2) + education + foreign", "bernoulli"
    ),
    Case(
        "swiss-labour-probit",
        "AER/SwissLabor",
        "participation ~ income*foreign + age + I(age**2) + I(age**3) + youngkids",
        "bernoulli",
        "probit",
    ),
    Case(
        "biopsy",
        "MASS/biopsy",
        "malignant ~ V1 + V2 + V3 + V4 + V5 + V6 + V7 + V8 + V9",
        "bernoulli",
        prepare=lambda d: d.assign(malignant=d["class"] == "malignant"),
    ),
    Case("diabetes", "MASS/Pima.tr", "type ~ npreg + glu + bp + skin + bmi + ped + age", "bernoulli"),
    Case(
        "mortgages",
        "AER/HMDA",
        "deny ~ pirat + hirat + lvrat + chist + phist + insurance + afam",
        "bernoulli",
        "probit",
    ),
    Case("card-default", "ISLR/Default", "default ~ balance*student + income", "bernoulli"),
    Case("card-default-cloglog", "ISLR/Default", "default ~ balance + I(balance**2) + income", "bernoulli", "cloglog"),
    Case(
        "private-colleges",
        "ISLR/College",
        "Private ~ Outstate + F_Undergrad + Enroll + Apps + PhD + Expend",
        "bernoulli",
    ),
    Case("orange-juice", "ISLR/OJ", "Purchase ~ LoyalCH + PriceCH*PriceMM + WeekofPurchase + DiscMM", "bernoulli"),
    Case(
        "tumour-size",
        "dslabs/brca",
        "y ~ x_radius_mean + x_perimeter_mean + x_area_mean + x_texture_mean + x_concave_pts_mean",
        "bernoulli",
    ),
    Case(
        "tumour-worst", "dslabs/brca", "y ~ x_area_worst + x_smoothness_worst + x_texture_worst", "bernoulli", "probit"
    ),
    Case("titanic", "carData/TitanicSurvival", "survived ~ sex*passengerClass + age*sex", "bernoulli"),
    Case("wells", "carData/Wells", "switch ~ distance*arsenic + education", "bernoulli", "cauchit"),
    Case(
        "volunteers-own-product",
        "carData/Cowles",
        "volunteer ~ sex + neuroticism + extraversion + product",
        "bernoulli",
        prepare=lambda d: d.assign(product=d.neuroticism * d.extraversion),
    ),
    Case(
        "plebiscite",
        "carData/Chile",
        "vote ~ statusquo + income + population + sex + age",
        "bernoulli",
        prepare=lambda d: d[d.vote.isin(["Y", "N"])],
    ),
    Case(
        "loans-rare-levels",
        "modeldata/credit_data",
        "Status ~ Home + Marital + Records + Income + Assets + Debt + Amount*Price",
        "bernoulli",
    ),
    Case(
        "penguin-sex",
        "palmerpenguins/penguins",
        "sex ~ 0 + species + body_mass_g + bill_depth_mm + bill_length_mm",
        "bernoulli",
    ),
    Case("relapse-risk-ratio", "survival/nwtco", "rel ~ C(histol) + C(stage)", "bernoulli", "log"),
    Case("volunteers-risk-difference", "carData/Cowles", "volunteer ~ sex + extraversion", "bernoulli", "identity"),
]

TRIALS = [
    Case("menarche", "MASS/menarche", "prop(Menarche, Total) ~ Age", "binomial", "probit"),
    Case("menarche-cubic", "MASS/menarche", "prop(Menarche, Total) ~ Age + I(Age**2) + I(Age**3)", "binomial"),
    Case("snails", "MASS/snails", "prop(Deaths, N) ~ Species + Exposure + I(Exposure**2) + Rel_Hum + Temp", "binomial"),
    Case("downs-syndrome", "boot/downs.bc", "prop(r, m) ~ age + I(age**2) + I(age**3)", "binomial", "cloglog"),
    Case("oesophagus", "datasets/esoph", "cbind(ncases, ncontrols) ~ agegp + alcgp", "binomial"),
    Case("earthworm-doses", "drc/earthworms", "prop(number, total) ~ log(dose + 0.1)", "binomial"),
    Case("christenings", "HistData/Arbuthnot", "cbind(Males, Females) ~ Year + I(Year**2) + Plague", "binomial"),
    Case(
        "pension-plans",
        "wooldridge/k401k",
        "prop(totpart, totelg) ~ mrate + age + totemp + sole",
        "beta_binomial",
        prepare=lambda d: d[d.totpart <= d.totelg],
    ),
    Case(
        "course-evaluations",
        "AER/TeachingRatings",
        "prop(students, allstudents) ~ beauty*gender + age + I(age**2) + credits",
        "beta_binomial",
    ),
    Case("night-crashes", "AER/Fatalities", "prop(nfatal, fatal) ~ year*beertax + income + drinkage", "beta_binomial"),
]

COUNTS = [
    Case(
        "motor-claims", "MASS/Insurance", "Claims ~ C(District) + C(Group) + C(Age) + offset(log(Holders))", "poisson"
    ),
    Case(
        "ship-damage",
        "AER/ShipAccidents",
        "incidents ~ type + construction + operation + offset(log(service))",
        "poisson",
        prepare=lambda d: d[d.service > 0],
    ),
    Case("smoking-doctors", "boot/breslow", "y ~ smoke*age + I(age**2) + offset(log(n))", "poisson"),
    Case(
        "road-deaths", "AER/Fatalities", "fatal ~ year*beertax + income + miles + unemp + offset(log(pop))", "poisson"
    ),
    Case("children-born", "wooldridge/fertil2", "ceb ~ age + agesq + I(age**3) + educ*electric", "poisson"),
    Case("quake-stations", "datasets/quakes", "stations ~ mag + I(mag**2) + depth", "poisson", "sqrt"),
    Case("drivers-killed", "datasets/Seatbelts", "DriversKilled ~ kms*PetrolPrice + law", "poisson", "identity"),
    Case(
        "measles",
        "dslabs/us_contagious_diseases",
        "count ~ year + I(year**2) + I(year**3) + offset(log(population))",
        "negative_binomial",
        prepare=lambda d: d[(d.disease == "Measles") & (d.weeks_reporting > 0)],
    ),
    Case("school-absence", "MASS/quine", "Days ~ Eth + Sex + Age + Lrn", "negative_binomial"),
    Case("interlocks", "carData/Ornstein", "interlocks ~ assets + I(assets**2) + nation", "negative_binomial"),
    Case(
        "bad-reports",
        "AER/CreditCard",
        "reports ~ age + income + expenditure + share + owner + active",
        "negative_binomial",
    ),
    Case("home-sales", "ggplot2/txhousing", "sales ~ log(listings) + date + I(date**2) + median", "negative_binomial"),
    Case(
        "office-visits",
        "AER/NMES1988",
        "visits ~ health + chronic + income + insurance",
        "negative_binomial",
        formulas={"m": "~ chronic + insurance"},
    ),
    Case(
        "stays-from-one", "COUNT/medpar", "los ~ hmo + white + died*age80 + C(type)", "zero_truncated_negative_binomial"
    ),
]

TWO_PART = [
    Case(
        "articles",
        "pscl/bioChemists",
        "art ~ fem + mar + kid5 + phd + ment",
        "zero_inflated_negative_binomial",
        formulas={"pi": "~ fem + mar + kid5 + phd + ment"},
    ),
    Case(
        "arrest-counts",
        "wooldridge/crime1",
        "narr86 ~ pcnv + pcnvsq + inc86 + black + hispan",
        "zero_inflated_poisson",
        formulas={"pi": "~ pcnv + inc86"},
    ),
    Case(
        "affairs",
        "AER/Affairs",
        "affairs ~ age + yearsmarried + religiousness + rating",
        "zero_inflated_poisson",
        formulas={"pi": "~ age*yearsmarried + rating"},
    ),
    Case(
        "cigarettes",
        "wooldridge/smoke",
        "cigs ~ income + educ + age + agesq",
        "zero_inflated_negative_binomial",
        formulas={"pi": "~ educ + age + agesq + restaurn"},
    ),
    Case(
        "boat-trips",
        "AER/RecreationDemand",
        "trips ~ quality + ski + costC + costS + costH",
        "hurdle_negative_binomial",
        formulas={"pi": "~ quality + costC + costS"},
    ),
    Case(
        "family-size",
        "AER/GSS7402",
        "kids ~ year*education + age + I(age**2)",
        "hurdle_poisson",
        formulas={"pi": "~ year*education + age + I(age**2)"},
    ),
    Case(
        "gifts",
        "wooldridge/charity",
        "gift ~ log(avggift) + mailsyear + propresp",
        "hurdle_lognormal",
        formulas={"pi": "~ avggift + weekslast*propresp + mailsyear"},
    ),
    Case(
        "hours-worked",
        "AER/PSID1976",
        "hours ~ fincome + youngkids + age + experience",
        "hurdle_gamma",
        formulas={"pi": "~ fincome + youngkids + age + experience + I(experience**2)"},
    ),
]

CATEGORIES = [
    Case(
        "housing-satisfaction",
        "MASS/housing",
        "C(Sat, levels=['Low', 'Medium', 'High']) ~ Infl*Cont + Type",
        "ordinal",
        weights="Freq",
    ),
    Case(
        "poverty-views",
        "carData/WVS",
        "C(poverty, levels=['Too Little', 'About Right', 'Too Much']) ~ country*age + religion + degree",
        "ordinal",
        "probit",
    ),
    Case(
        "happiness",
        "wooldridge/happiness",
        "C(happy, levels=['not too happy', 'pretty happy', 'very happy']) ~ year*black + I(year**2) + educ + prestige",
        "ordinal",
    ),
    Case(
        "diamond-cut",
        "ggplot2/diamonds",
        "C(cut, levels=['Fair', 'Good', 'Very Good', 'Premium', 'Ideal']) ~ depth + I(depth**2) + table + price",
        "ordinal",
    ),
    Case(
        "bank-jobs",
        "AER/BankWages",
        "C(job, levels=['custodial', 'admin', 'manage']) ~ education + gender + minority",
        "ordinal",
        "cloglog",
    ),
    Case("british-vote", "carData/BEPS", "vote ~ age + Blair + Hague + Europe*political_knowledge", "categorical"),
    Case("women-at-work", "carData/Womenlf", "partic ~ hincome + children", "categorical"),
    Case("car-origin", "ISLR/Auto", "C(origin) ~ displacement + weight + year", "categorical"),
    Case("chile-vote", "carData/Chile", "vote ~ statusquo + income + age + sex", "categorical"),
]

CENSORED = [
    Case(
        "breast-cancer",
        "survival/rotterdam",
        "Surv(dtime, death) ~ year*chemo + age + I(age**2) + nodes + pgr + er",
        "weibull",
    ),
    Case(
        "light-chains",
        "survival/flchain",
        "Surv(futime, death) ~ age*sex + sample_yr + kappa + creatinine",
        "weibull",
        prepare=lambda d: d[d.futime > 0],
    ),
    Case(
        "veterans",
        "survival/veteran",
        "Surv(time, status) ~ karno + celltype",
        "weibull",
        formulas={"shape": "~ karno"},
    ),
    Case(
        "recurrence",
        "survival/gbsg",
        "Surv(rfstime, status) ~ age + I(age**2) + nodes + pgr + er + hormon",
        "lognormal",
    ),
    Case(
        "aids-by-date",
        "MASS/Aids2",
        "Surv(days, died) ~ diag + I(diag**2) + age + T_categ",
        "exponential",
        prepare=lambda d: d.assign(days=d.death - d.diag + 1, died=d.status == "D"),
    ),
    Case(
        "hours-tobit",
        "AER/PSID1976",
        "censored(hours, status) ~ fincome + education + experience + I(experience**2) + age + youngkids",
        prepare=lambda d: d.assign(status=np.where(d.hours > 0, "none", "left")),
    ),
]

GROUPED_OR_SMOOTH = [
    Case("life-by-country", "gapminder/gapminder", "lifeExp ~ year*continent + (1|country)"),
    Case("sleep", "lme4/sleepstudy", "Reaction ~ Days + (1 + Days|Subject)"),
    Case("contraception", "mlmRev/Contraception", "use ~ age*urban + I(age**2) + C(livch) + (1|district)", "bernoulli"),
    Case("seizures", "MASS/epil", "y ~ base*trt + age + V4 + (1|subject)", "poisson"),
    Case("wage-curve", "ISLR/Wage", "logwage ~ s(age) + year*C(jobclass)"),
    Case("eruptions", "datasets/faithful", "eruptions ~ s(waiting, k=6)", "gamma"),
]

MODELS = [
    *GAUSSIAN,
    *SPREAD,
    *HEAVY_TAILED,
    *POSITIVE,
    *PROPORTIONS,
    *BINARY,
    *TRIALS,
    *COUNTS,
    *TWO_PART,
    *CATEGORIES,
    *CENSORED,
    *GROUPED_OR_SMOOTH,
]
